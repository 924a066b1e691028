"""What the runtime needs to know about a kind of bundle, and the coding that all kinds share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.progress import Progress
from ..errors import UnsupportedStreamError
from .coder import Decoder, Encoder
from .graphs import Contract, Graph
from .stages import STAGES, Shape, stage_places
from .tables import Ints, Tables

Floats = NDArray[np.float32]
Size = tuple[int, int]  # height and width

LONGER_SIDE = 512  # of a decoded photo
OURS = 0b10  # a bit of a stream's first byte, which MeshCore's app refuses


class Header(NamedTuple):
    size: Size
    rate: int = 0


class Prediction(NamedTuple):
    """For a stage. A latent is its mean and so many steps."""

    rows: Ints
    means: NDArray[Any]
    steps: NDArray[Any]


class Family(ABC):
    side: ClassVar[int]  # of the networks' square picture
    hyper: ClassVar[Shape]
    latent: ClassVar[Shape]
    rates: ClassVar[int]
    streams: ClassVar[int]
    unit: ClassVar[int]  # what the receiver graph calls a latent of 1
    contracts: ClassVar[dict[str, Contract]]

    def __init__(self, tables: Tables, fingerprint: bytes) -> None:
        if (tables.streams, len(tables.hyper)) != (self.streams, self.rates * self.hyper[0]):
            raise UnsupportedStreamError("the tables are another bundle's: install this one's own")
        self.tables, self.fingerprint = tables, fingerprint

    @abstractmethod
    def send(
        self, sender: Graph, image: Floats, size: Size, max_bytes: int, progress: Progress
    ) -> bytes:
        """`image` has planes of colours from -1 to 1, and `size` is the photo's own."""

    @abstractmethod
    def parse(self, blob: bytes) -> tuple[Header, list[bytes]]:
        """And the coders' streams."""

    @abstractmethod
    def first_base(self, receiver: Graph, hyper: Ints, progress: Progress) -> NDArray[Any]:
        """What the stages overwrite with the latent."""

    @abstractmethod
    def predict(
        self,
        receiver: Graph,
        hyper: Ints,
        base: NDArray[Any],
        stage: int,
        rate: int,
        progress: Progress,
    ) -> Prediction: ...

    def check(self, header: Header, hyper: Ints, symbols: Ints) -> int:
        """Where the coder's state must end."""
        return 0

    def _hyper_rows(self, rate: int) -> Ints:
        channels, height, width = self.hyper
        return (np.arange(channels, dtype=np.int32) + rate * channels).repeat(height * width)

    def coded(self, header: Header, hyper: Ints, symbols: Ints, rows: Ints) -> list[bytes]:
        encoder = Encoder(self.streams)
        encoder.add(hyper.ravel(), self._hyper_rows(header.rate), self.tables.hyper)
        for places in stage_places(self.latent):
            encoder.add(symbols.take(places), rows.take(places), self.tables.latent)
        return encoder.finish(self.check(header, hyper, symbols))

    def received(
        self, receiver: Graph, header: Header, streams: list[bytes], progress: Progress
    ) -> Floats:
        decoder, symbols = Decoder(streams), np.zeros(self.latent, np.int32)
        hyper = decoder.take(self._hyper_rows(header.rate), self.tables.hyper).reshape(self.hyper)
        stretches = [progress.between(it / 5, (it + 1) / 5) for it in range(1 + STAGES)]
        base = self.first_base(receiver, hyper, stretches[0])
        for stage, places in enumerate(stage_places(self.latent)):
            found = self.predict(receiver, hyper, base, stage, header.rate, stretches[1 + stage])
            rows, means, steps = (it.take(places) for it in found)
            symbols.put(places, own := decoder.take(rows, self.tables.latent))
            base.put(places, own.astype(base.dtype) * steps + means)
        decoder.finish(self.check(header, hyper, symbols))
        return base.astype(np.float32) / np.float32(self.unit)
