"""Our own kind of bundle, whose entropy model is all integers."""

import binascii
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.progress import Progress
from ..errors import UnsupportedStreamError, expect
from .family import LONGER_SIDE, OURS, Family, Floats, Header, Prediction, Size
from .graphs import Contract, Graph, Port
from .search import RATES, TASKS, Search
from .stages import STAGES
from .tables import Ints

_VERSION, _HEADER_BYTES = 0, 3
_SIDE_BITS = 9
_AEIC_CONTAINER = 0x11  # the second byte of its streams

_IMAGE, _NUMBER = Port((1, 3, 256, 256)), Port((1,))
_PICTURE = Port((1, 3, LONGER_SIDE, LONGER_SIDE), other_shape=_IMAGE.shape)
_TASK, _STAGE, _RATE = (Port((1,), "int32", range(it)) for it in (TASKS, STAGES, RATES))
_HYPER, _LATENT = Port((1, 12, 4, 4)), Port((1, 48, 16, 16))
_WHOLE_HYPER, _WHOLE_LATENT = Port(_HYPER.shape, "int32"), Port(_LATENT.shape, "int32")


class Own(Family):
    side, hyper, latent = 256, (12, 4, 4), (48, 16, 16)
    rates, streams, unit = RATES, 1, 1 << 9
    contracts = {  # noqa: RUF012
        "sender": Contract(
            {"task": _TASK, "rate": _RATE, "image": _IMAGE, "z": _HYPER, "y": _LATENT}
            | {"z_noise": _HYPER, "y_noise": _LATENT, "softness": _NUMBER, "price": _NUMBER},
            {"z_out": _HYPER, "y_out": _LATENT, "rows": _WHOLE_LATENT}
            | {"bits": _NUMBER, "error": _NUMBER},
        ),
        "receiver": Contract(
            {"z_q": _WHOLE_HYPER, "base": _WHOLE_LATENT, "stage": _STAGE, "rate": _RATE},
            dict.fromkeys(("rows", "means", "steps"), _WHOLE_LATENT),
        ),
        "synthesis": Contract({"y_hat": _LATENT}, {"image": _PICTURE}),
    }

    @property
    def _tag(self) -> int:
        return self.fingerprint[0] >> 1

    def _written(self, header: Header) -> bytes:
        height, width = header.size
        first = header.rate << 4 | _VERSION << 2 | OURS | (height > width)
        return bytes([first]) + (self._tag << _SIDE_BITS | min(height, width) - 1).to_bytes(2)

    def check(self, header: Header, hyper: Ints, symbols: Ints) -> int:
        both = hyper.astype("<i2").tobytes() + symbols.astype("<i2").tobytes()
        return binascii.crc_hqx(self.fingerprint + both + self._written(header), 0xFFFF)

    def send(
        self, sender: Graph, image: Floats, size: Size, max_bytes: int, progress: Progress
    ) -> bytes:
        height, width = (max(round(LONGER_SIDE * it / max(size)), 1) for it in size)

        def write(rate: int, hyper: Ints, symbols: Ints, rows: Ints) -> bytes:
            header = Header((height, width), rate)
            return self._written(header) + self.coded(header, hyper, symbols, rows)[0]

        return Search(sender, image, write, max_bytes, progress).run()

    def parse(self, blob: bytes) -> tuple[Header, list[bytes]]:
        expect(len(blob) > _HEADER_BYTES, "the photo is cut short")
        if not blob[0] & OURS:
            expect(
                blob[1] == _AEIC_CONTAINER,
                "this is no photo: if it is a packet, give it to a Reassembler, or use --packets",
            )
            raise UnsupportedStreamError(
                "this photo is AEIC's: run `boundpack tiny fetch aeic`, and decode it with the "
                "bundle 'aeic'"
            )
        if blob[0] >> 2 & 3 != _VERSION:
            raise UnsupportedStreamError(
                "this is no packet photo, or is damaged, or needs a newer boundpack"
            )
        tag, short = divmod(int.from_bytes(blob[1:_HEADER_BYTES]), 1 << _SIDE_BITS)
        if tag != self._tag:
            raise UnsupportedStreamError(
                f"this photo is damaged, or names the bundle {tag} where this is {self._tag}: "
                "decode it with the sender's bundle"
            )
        size = (LONGER_SIDE, short + 1) if blob[0] & 1 else (short + 1, LONGER_SIDE)
        header = Header(size, blob[0] >> 4)
        expect(self._written(header) == blob[:_HEADER_BYTES], "the photo's header is damaged")
        return header, [blob[_HEADER_BYTES:]]

    def first_base(self, receiver: Graph, hyper: Ints, progress: Progress) -> NDArray[Any]:
        return np.zeros(self.latent, np.int32)

    def predict(
        self,
        receiver: Graph,
        hyper: Ints,
        base: NDArray[Any],
        stage: int,
        rate: int,
        progress: Progress,
    ) -> Prediction:
        found = receiver.run(progress, {"z_q": hyper, "base": base, "stage": stage, "rate": rate})
        if not 0 <= found["rows"].min() <= found["rows"].max() < len(self.tables.latent):
            raise UnsupportedStreamError("the tables are too few for the graph: install its own")
        return Prediction(**found)
