"""What a library knows of a variable as it sets a codec up, but has no call to pass on."""

import inspect
from typing import Any


def from_caller(methods: str, name: str) -> Any:
    """An argument of the nearest caller whose qualified name starts so; None if there is none."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_qualname.startswith(methods) and name in frame.f_locals:
            return frame.f_locals[name]
        frame = frame.f_back
    return None
