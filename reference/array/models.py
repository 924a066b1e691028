"""docs/model-format.md: a model's file, and a part's use of it."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from importlib import resources

import numpy as np

from boundpack.errors import UnsupportedStreamError, expect
from boundpack.ir import interpret, serial

from .blocks import Band
from .fields import Fields, Ints
from .network import network
from .programs import Coding


class Model:
    def __init__(self, fields: Fields, kind: int, embedded: bytes, given: Sequence[bytes]) -> None:
        """Reads on from a part's `model` field, which is `kind`."""
        if kind == 1:
            data = resources.files("boundpack.array.learned").joinpath("shipped.bpm").read_bytes()
        elif kind == 2:
            data = {hashlib.sha256(it).digest(): it for it in given}[fields.take(32)]
        elif kind == 3:
            data = embedded
        else:
            raise UnsupportedStreamError("the stream has a newer model")
        body = Fields(data, 4).frame(0)
        expect(data[:4] == b"\x89BPM" and body.unsigned() == 1, "this is not a model")
        self._program, self._shipped = serial.from_bytes(body.take(body.unsigned())), kind == 1
        self._rows = [body.signed_numbers(len(self._program.inputs) - 44) for _ in range(6)]

    def read_use(self, fields: Fields, bands: list[Band]) -> dict[int, Coding]:
        """For each band that the model codes, by its number."""
        batches = fields.unsigned()
        numbers = [number for number, flag in enumerate(fields.numbers(len(bands))) if flag]
        weights = fields.signed_numbers(2 * len(numbers)) if batches > 1 else [0, 0] * len(numbers)
        kinds = [
            2 * ("line", "sheet", "volume").index(bands[number].layout) + bands[number].anchored
            for number in numbers
        ]
        rules = {}
        for kind in sorted(set(kinds)):
            parameters = np.array(self._rows[kind], np.int64)
            if step := fields.unsigned():
                parameters += step * np.array(fields.signed_numbers(fields.unsigned()), np.int64)
            limits = np.array([it[:2] for it in self._program.inputs[44:]], np.int64).reshape(-1, 2)
            rules[kind] = partial(
                network if self._shipped else self._run, parameters.clip(*limits.T)
            )
        return {
            number: Coding(rules[kind], batches, weights[2 * place : 2 * place + 2])
            for place, (number, kind) in enumerate(zip(numbers, kinds))
        }

    def _run(self, parameters: Ints, inputs: Ints) -> Callable[[Ints], Ints]:
        return lambda slots: np.array(
            interpret(self._program, slots, *inputs, *parameters), np.int64
        )
