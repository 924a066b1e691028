"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Makes an import that fails say which extra brings the module."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        raise ModuleNotFoundError(
            f"{purpose} needs {module}: install boundpack[{extra}]", name=error.name
        ) from error
