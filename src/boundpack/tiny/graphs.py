"""One graph on ONNX Runtime, held to its contract, and stopped when its caller is."""

import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.extras import needing
from .._util.progress import Progress
from ..errors import UnsupportedStreamError

Arrays = dict[str, NDArray[Any]]

OPTIMIZATIONS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_TYPES = {"tensor(float)": "float32", "tensor(int32)": "int32"}
_POLL, _HALFWAY = 0.02, 5  # seconds: between reports, and until a graph is guessed half done
_ERRORS_ONLY_FATAL = 4  # ONNX Runtime's log level; its errors reach the caller as exceptions


class Port(NamedTuple):
    shape: tuple[int, ...]
    dtype: str = "float32"
    values: range | None = None  # of an input that selects; a graph does not check it
    other_shape: tuple[int, ...] | None = None  # that an output may have instead

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"


class Contract(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]


def load_runtime() -> Any:
    with needing("tiny", "the packet codec"):
        import onnxruntime
    return onnxruntime


class Graph:
    def __init__(self, path: Path, contract: Contract, threads: int, optimization: str) -> None:
        runtime, self._name, self._contract = load_runtime(), path.name, contract
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, _ERRORS_ONLY_FATAL
        level = getattr(runtime.GraphOptimizationLevel, OPTIMIZATIONS[optimization])
        options.graph_optimization_level = level
        try:
            self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # its own exceptions share no narrower base
            raise self._unfit(f"cannot be opened ({error}); try a newer onnxruntime") from None
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if extra := {it.name for it in inputs} - contract.inputs.keys():
            raise self._unfit(f"wants the input {min(extra)!r}, which the contract lacks")
        for wanted, ports in (contract.inputs, inputs), (contract.outputs, outputs):
            declared = {it.name: it for it in ports}
            for name, port in wanted.items():
                if name not in declared:
                    raise self._unfit(f"has no {name!r}")
                shape, kind = declared[name].shape, declared[name].type
                # A size that is left open is checked when the graph has run.
                is_fixed = shape and all(isinstance(it, int) for it in shape)
                self._check(
                    name, Port(tuple(shape) if is_fixed else port.shape, _TYPES.get(kind, kind))
                )

    def close(self) -> None:
        """At once, even if a traceback still refers to this."""
        self._session = None

    def _unfit(self, why: str) -> Exception:
        return UnsupportedStreamError(f"{self._name} {why}: install the bundle's own graph")

    def _check(self, name: str, found: Port) -> None:
        wanted = (self._contract.inputs | self._contract.outputs)[name]
        if found.dtype != wanted.dtype or found.shape not in (wanted.shape, wanted.other_shape):
            raise self._unfit(f"has {name!r} as {found}, not {wanted}")

    def run(self, progress: Progress, given: Mapping[str, Any]) -> Arrays:
        """Inputs that are not given are zeros. Outputs come without their batch axis."""
        if self._session is None:
            raise RuntimeError("the bundle was used by its own progress callback")
        feeds = {name: np.zeros(*port[:2]) for name, port in self._contract.inputs.items()}
        for name, value in given.items():
            if (allowed := self._contract.inputs[name].values) and value not in allowed:
                raise ValueError(f"{name} must be from {allowed[0]} to {allowed[-1]}, not {value}")
            feeds[name][...] = value
        options, names = load_runtime().RunOptions(), list(self._contract.outputs)
        options.log_severity_level, outcome = _ERRORS_ONLY_FATAL, list[Any]()
        start, done = time.monotonic(), threading.Event()

        def work() -> None:
            try:
                outcome.append(self._session.run(names, feeds, options))
            except Exception as error:
                outcome.append(self._unfit(f"failed ({error})"))
            finally:
                done.set()

        # This thread stays free to hear Ctrl-C, or an exception from the progress callback.
        (worker := threading.Thread(target=work)).start()
        try:
            while not done.wait(_POLL):
                progress.report(1 - _HALFWAY / (_HALFWAY + time.monotonic() - start))
        finally:
            options.terminate = True
            worker.join()
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        for name, array in zip(names, outcome[0]):
            self._check(name, Port(array.shape, array.dtype.name))
        progress.report(1)
        return {name: array[0] for name, array in zip(names, outcome[0])}
