"""A model: a coding program, and its parameters for each kind of band."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from importlib import resources
from typing import Any, Self, TypeAlias

import numpy as np

from ... import _native, remote
from ..._util.atomic import atomic_file
from ..._util.binary import Writer
from ..._util.dtypes import Array
from ...errors import CorruptStreamError
from ...ir import Builder, Limits, Program, serial, verify
from ..header import MODEL_MAGIC
from .cell import Cell, Symbol, outputs_of, trace_cells
from .verified_program import verified_program

VERSION = 1
BAND_KINDS = 6
MAX_BYTES = 1 << 21
# As in native/core/program/verified_program.cpp.
LIMITS = Limits(nodes=1 << 14, table_entries=1 << 16, work=1 << 14, lookups=1 << 12, tables=64)

ModelLike: TypeAlias = "Model | str | os.PathLike[str] | bytes"
Models: TypeAlias = "ModelLike | Iterable[ModelLike]"


class Model:
    """What `train` returns, and what `model=` takes. `Model(data)` undoes `bytes(model)`."""

    def __init__(self, data: bytes) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"Model takes bytes, not {type(data).__name__}; see Model.load")
        self._data = bytes(data)
        self._native = _native.Model(self._data)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        if remote.is_url(location := os.fsdecode(path)):
            data = remote.read(location, 0, MAX_BYTES + 1).data
        else:
            with open(location, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        try:
            return cls(data)
        except CorruptStreamError as error:
            raise CorruptStreamError(f"{remote.shown(location)}: {error}") from None

    @classmethod
    def from_rule(cls, rule: Callable[[Builder, Cell], Symbol]) -> Self:
        """Traces a coding rule of your own. Raises `ir.ProgramError` if readers would refuse it."""
        program = trace_cells(lambda builder, cell, _: outputs_of(rule(builder, cell)))
        verify(program, LIMITS, wrapping=False)
        return cls(model_bytes(serial.to_bytes(program), np.zeros((BAND_KINDS, 0), np.int64)))

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_file(path) as file:
            file.write(self._data)

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the saved file, by which a stream names the model."""
        return str(self._native.fingerprint)

    @property
    def program(self) -> Program:
        return verified_program(self._native.program_bytes).program

    def __bytes__(self) -> bytes:
        return self._data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._data == other._data

    def __hash__(self) -> int:
        return hash(self._data)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self._data,)

    def __repr__(self) -> str:
        return f"<Model {self.fingerprint}>"


def native_of(model: Model) -> Any:
    """The core's own, which has verified it."""
    return model._native


def parameters_of(model: Model) -> Array:
    """A row for each kind of band."""
    return np.array([model._native.parameters(kind) for kind in range(BAND_KINDS)], np.int64)


def model_bytes(program: bytes, parameters: Array) -> bytes:
    writer = Writer()
    writer.unsigned(VERSION, len(program))
    writer.data += program
    for row in parameters:
        writer.signed_numbers(row)
    return MODEL_MAGIC + writer.frame(seed=0)


@cache
def shipped() -> Model:
    return Model(resources.files(__package__).joinpath("shipped.bpm").read_bytes())


def as_model(model: object) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return Model(bytes(model))
    raise TypeError(f"model must be a Model, its bytes or its path, not {type(model).__name__}")


def as_models(models: object) -> list[Model]:
    """One, or a list of them."""
    single = isinstance(models, str | bytes | bytearray | memoryview)
    if isinstance(models, Iterable) and not single:
        return list(map(as_model, models))
    return [as_model(models)]
