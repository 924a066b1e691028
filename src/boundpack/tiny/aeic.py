"""AEIC-SE at the rate "ft32", as MeshCore's app sends it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.progress import Progress
from ..errors import UnsupportedStreamError, expect
from . import coder
from .family import LONGER_SIDE, OURS, Family, Floats, Header, Prediction, Size
from .graphs import Contract, Graph, Port
from .stages import STAGES, stage_masks
from .tables import Ints

_WIDE = 5 / 4, 4 / 3, 3 / 2, 16 / 10, 16 / 9, 2, 21 / 9
# Width over height, by code. The last is for any that is far from all the others.
_SHAPES = 1, *_WIDE, *(1 / it for it in _WIDE), 1
_FARTHEST = 0.18  # as a log
_SIDES = 512, 256, 768, 1024

_IMAGE, _HYPER, _LATENT = Port((1, 3, 512, 512)), Port((1, 128, 4, 4)), Port((1, 256, 16, 16))
_STAGED = [f"{name}{stage}" for name in ("yq", "sc") for stage in range(STAGES)]


class Aeic(Family):
    side, hyper, latent = 512, (128, 4, 4), (256, 16, 16)
    rates, streams, unit = 1, 2, 1
    contracts = {  # noqa: RUF012
        "sender": Contract({"image": _IMAGE}, {"z_q": _HYPER, **dict.fromkeys(_STAGED, _LATENT)}),
        "receiver": Contract(
            {"z_q": _HYPER, "base": _LATENT, "stage": Port((1,), "int32", range(-1, STAGES))},
            dict.fromkeys(("base0", "means", "scales"), _LATENT),
        ),
        "synthesis": Contract({"y_hat": _LATENT}, {"image": _IMAGE}),
    }

    def send(
        self, sender: Graph, image: Floats, size: Size, max_bytes: int, progress: Progress
    ) -> bytes:
        found, masks = sender.run(progress, {"image": image}), list(stage_masks(self.latent))
        if not all(np.abs(found[it]).max() < 1 << 15 for it in ("z_q", *_STAGED[:STAGES])):
            raise UnsupportedStreamError("the sender graph gave no symbols: fetch the bundle again")
        symbols, scales = (
            np.select(masks, [found[f"{name}{stage}"] for stage in range(STAGES)])
            for name in ("yq", "sc")
        )
        whole = found["z_q"].astype(np.int32), symbols.astype(np.int32)
        streams = self.coded(Header(size), *whole, self.tables.rows_of(scales))
        blob = bytes([shape_code(size) << 4]) + coder.pack(streams)
        if len(blob) > max_bytes:
            raise ValueError(
                f"AEIC has one rate, and this photo takes {len(blob)} bytes, not {max_bytes}: "
                "raise max_bytes, or use the default bundle"
            )
        return blob

    def parse(self, blob: bytes) -> tuple[Header, list[bytes]]:
        expect(blob, "the photo is empty")
        if blob[0] & OURS:
            raise UnsupportedStreamError(
                "this photo is not AEIC's: decode it with the default bundle"
            )
        if blob[0] & 1:
            raise UnsupportedStreamError(
                "this photo is of AEIC's rate ft16, or lacks its metadata byte, and the bundle "
                "has only ft32: have it sent again at that rate"
            )
        if (side := _SIDES[blob[0] >> 2 & 3]) != self.side:
            raise UnsupportedStreamError(
                f"this photo has a side of {side}, and the bundle decodes only {self.side}: "
                "have it sent again at that size"
            )
        shape = _SHAPES[blob[0] >> 4]
        size = round(LONGER_SIDE / max(shape, 1)), round(LONGER_SIDE * min(shape, 1))
        return Header(size), coder.unpack(blob[1:], self.streams)

    def first_base(self, receiver: Graph, hyper: Ints, progress: Progress) -> NDArray[Any]:
        return receiver.run(progress, {"z_q": hyper, "stage": -1})["base0"]

    def predict(
        self,
        receiver: Graph,
        hyper: Ints,
        base: NDArray[Any],
        stage: int,
        rate: int,
        progress: Progress,
    ) -> Prediction:
        found = receiver.run(progress, {"base": base, "stage": stage})
        return Prediction(self.tables.rows_of(found["scales"]), found["means"], np.ones_like(base))


def shape_code(size: Size) -> int:
    distances = [abs(math.log(size[1] / size[0] / it)) for it in _SHAPES[:-1]]
    return distances.index(min(distances)) if min(distances) <= _FARTHEST else len(distances)
