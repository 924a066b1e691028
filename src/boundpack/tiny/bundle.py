"""The runtime: a bundle's files, and which of its graphs are open."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._util.arguments import integer
from .._util.progress import Callback, Progress
from .._util.workers import thread_count
from ..errors import CorruptStreamError, Error, LimitError
from ..wire.colors import in_srgb
from ..wire.photos import pixels_of
from ..wire.pieces import Buffer, view_of
from ..wire.samples import as_rgb, pillow
from .aeic import Aeic
from .family import LONGER_SIDE, Floats, Size
from .graphs import OPTIMIZATIONS, Graph, load_runtime
from .install import PathLike, aeic_folder
from .manifest import RECEIVING, SENDING, File, manifest_in
from .own import Own
from .tables import Tables

Pixels = NDArray[np.uint8]

_BUILT_IN = Path(__file__).with_name("default")
_HALVES = {"entropy": ("sender", "receiver"), "synthesis": ("synthesis",)}
_MAX_BYTES, _MAX_SIDE = 1 << 20, 1 << 13


class Received(NamedTuple):
    latent: Floats
    size: Size  # the photo's height and width


class Bundle:
    """A sender graph, a receiver graph, a synthesis graph and tables. Threads take turns at one.

    Loading opens no graph. Each file's hash, and each graph's inputs and outputs, are checked when
    it is first needed.

    Args:
        source: None for the built-in one, "aeic" for the one that `fetch` installs, or a folder.
        optimization: ONNX Runtime's level: "none", "basic", "extended" or "all". AEIC needs "all",
            since its probabilities are floats, and that is how MeshCore's app computes them.
    """

    def __init__(
        self,
        source: PathLike | None = None,
        *,
        threads: int | None = None,
        optimization: Literal["none", "basic", "extended", "all"] = "all",
    ) -> None:
        named = aeic_folder() if source == "aeic" else source
        self.folder = _BUILT_IN if named is None else Path(named).absolute()
        self._manifest, self._verified = manifest_in(self.folder), set[str]()
        allowed = ["all"] if self.family == "aeic" else list(OPTIMIZATIONS)
        if optimization not in allowed:
            raise ValueError(f"optimization must be {' or '.join(allowed)}, not {optimization!r}")
        self._options = thread_count(threads), optimization
        self._graphs, self._lock = dict[str, Graph](), threading.RLock()
        _loaded.add(self)
        self._require(["tables"], "load")
        self._verify("tables")
        tables = Tables.parse(self._path("tables").read_bytes())
        self._family = (Aeic if self.family == "aeic" else Own)(tables, self._manifest.fingerprint)

    @property
    def family(self) -> str:
        """Either "boundpack" or "aeic"."""
        return self._manifest.family

    @property
    def can_send(self) -> bool:
        return not self._missing(SENDING)

    @property
    def can_receive(self) -> bool:
        return not self._missing(RECEIVING)

    @property
    def resident(self) -> frozenset[str]:
        """Those of "sender", "receiver" and "synthesis" that are open."""
        return frozenset(self._graphs)

    def release(self, half: Literal["entropy", "synthesis"] | None = None) -> None:
        """Closes the sender and receiver graphs, the synthesis graph, or by default all."""
        if half is not None and half not in _HALVES:
            raise ValueError(f"half must be 'entropy' or 'synthesis', not {half!r}")
        with self._lock:
            for role in _HALVES[half] if half else list(self._graphs):
                if graph := self._graphs.pop(role, None):
                    graph.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def _path(self, role: str) -> Path:
        return self.folder / self._manifest.files[role].name

    def _missing(self, roles: Iterable[str]) -> list[str]:
        paths = [self._path(it) for it in roles if it in self._manifest.files]
        return [it.name for it in paths if not it.is_file()]

    @property
    def _remedy(self) -> str:
        if self.family == "aeic":
            there = f" --folder {self.folder}" * (self.folder != aeic_folder().absolute())
            return f"run `boundpack tiny fetch aeic{there}`, without --send-only"
        return "install boundpack again" if self.folder == _BUILT_IN else "copy the bundle again"

    def _require(self, roles: Iterable[str], action: str) -> None:
        if missing := self._missing(roles):
            raise FileNotFoundError(
                f"the bundle in {self.folder} cannot {action}, since it lacks "
                f"{', '.join(missing)}: {self._remedy}"
            )

    def _verify(self, role: str) -> None:
        if role in self._manifest.files and role not in self._verified:
            if File.of(path := self._path(role)) != self._manifest.files[role]:
                raise CorruptStreamError(f"{path} does not have its bundle's hash: {self._remedy}")
            self._verified.add(role)

    def _graph(self, role: str) -> Graph:
        if role not in self._graphs:
            # An entropy graph shares memory neither with the other nor with a synthesis that opens.
            self.release("entropy")
            for needed in (role, "weights") if role == "synthesis" else (role,):
                self._verify(needed)
            contract = self._family.contracts[role]
            self._graphs[role] = Graph(self._path(role), contract, *self._options)
        return self._graphs[role]

    def encode(
        self, image: Any, max_bytes: int = 157, *, progress: Callback | None = None
    ) -> bytes:
        """As `tiny.encode`. It opens only the sender graph, and keeps it."""
        most = integer("max_bytes", max_bytes)
        self._require(SENDING, "send")
        load_runtime()  # first, since its extra brings Pillow too
        pixels, side = as_rgb(in_srgb(*pixels_of(image, LONGER_SIDE))), self._family.side
        most, report = min(most, _MAX_BYTES), Progress(progress)
        square = pillow().fromarray(pixels).resize((side, side), pillow().Resampling.LANCZOS)
        planes = (np.asarray(square, np.float32).transpose(2, 0, 1) / np.float32(255) - 0.5) * 2
        with self._lock:
            sender, size = self._graph("sender"), (pixels.shape[0], pixels.shape[1])
            blob = self._family.send(sender, planes, size, most, report.between(0, 0.99))
        report.report(1)
        return blob

    def receive(self, blob: Buffer, *, progress: Callback | None = None) -> Received:
        """The first half of `decode`. It opens only the receiver graph."""
        if len(view := view_of(blob, "a photo")) > _MAX_BYTES:
            raise LimitError(f"{len(view):,} bytes are far too many for a photo in packets")
        header, streams = self._family.parse(view.tobytes())
        self._require(["receiver"], "receive")
        with self._lock:
            receiver = self._graph("receiver")
            latent = self._family.received(receiver, header, streams, Progress(progress))
        return Received(latent, header.size)

    def synthesize(
        self,
        latent: ArrayLike,
        size: Size = (LONGER_SIDE, LONGER_SIDE),
        *,
        progress: Callback | None = None,
    ) -> Pixels:
        """The second half of `decode`. Both entropy graphs are closed first."""
        values, shape = np.asarray(latent, np.float32), self._family.latent
        if values.shape not in (shape, (1, *shape)) or not np.isfinite(values).all():
            raise ValueError(
                f"a latent of this bundle has finite values of shape {shape}, not {values.shape}: "
                "take one from its `receive`"
            )
        if np.shape(size) != (2,) or not all(it in range(1, _MAX_SIDE + 1) for it in size):
            raise ValueError(f"size must be a height and width from 1 to {_MAX_SIDE}, not {size!r}")
        self._require(["synthesis", "weights"], "receive")
        with self._lock:
            self.release("entropy")
            planes = self._graph("synthesis").run(Progress(progress), {"y_hat": values})["image"]
        return _pixels(planes, size)

    def decode(self, blob: Buffer, *, progress: Callback | None = None) -> Pixels:
        """As `tiny.decode`. The synthesis graph stays open."""
        self._require(RECEIVING, "receive")
        report = Progress(progress)
        with self._lock:
            received = self.receive(blob, progress=report.between(0, 0.5).report)
            return self.synthesize(*received, progress=report.between(0.5, 1).report)


def is_damaged(bundle: Bundle, blob: bytes) -> bool:
    """Whether its header says that it is one of this bundle's photos, and the rest says not."""
    try:
        bundle._family.parse(blob)
    except Error:
        return False
    with bundle._lock:
        bundle._require(["receiver"], "receive")
        bundle._graph("receiver")  # whose own damage is no fault of the photo's
    try:
        bundle.receive(blob)
    except CorruptStreamError:
        return True
    return False


_loaded = weakref.WeakSet[Bundle]()


def _start_afresh() -> None:
    """A forked process has neither the graphs' threads, nor one that held a lock."""
    for bundle in _loaded:
        # They must never be freed, since that would wait for those threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(bundle._graphs))
        bundle._graphs, bundle._lock = {}, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _pixels(planes: Floats, size: Size) -> Pixels:
    levels, Image = (np.clip(np.nan_to_num(planes), -1, 1) + 1) * np.float32(127.5), pillow()
    shape = int(size[1]), int(size[0])
    resized = [Image.fromarray(it).resize(shape, Image.Resampling.LANCZOS) for it in levels]
    pixels: Pixels = np.rint(np.stack(resized, axis=2)).clip(0, 255).astype(np.uint8)
    return pixels
