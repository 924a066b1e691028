"""The models that a reader has at hand."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ...errors import UnsupportedStreamError, expect
from .use import ModelName, Origin

if TYPE_CHECKING:
    from .model import Model


class Library:
    """Imports on demand, since most streams use no model."""

    def __init__(self, given: "Sequence[Model]", embedded: bytes | None) -> None:
        self._given, self._embedded_bytes = given, embedded

    def find(self, name: ModelName) -> "Model":
        from .model import shipped

        if name.origin is Origin.EMBEDDED:
            return self._embedded
        if name.origin is Origin.SHIPPED:
            return shipped()
        for model in self._given:
            if model.fingerprint == name.fingerprint:
                return model
        others = ", not ".join(["", *(model.fingerprint for model in self._given[:3])])
        raise UnsupportedStreamError(
            f"the stream needs the model with SHA-256 {name.fingerprint}{others}: "
            "pass that one as model=, or --model"
        )

    @cached_property
    def _embedded(self) -> "Model":
        from .model import Model

        expect(self._embedded_bytes, "a part uses an embedded model, and the stream has none")
        return Model(self._embedded_bytes or b"")
