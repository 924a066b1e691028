"""What a library knows of a variable as it sets a codec up, but has no call to pass on."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any


def callers(module: str, name: str) -> Iterator[list[Any]]:
    """The arguments of a class's running methods, the nearest first. Each list starts with `self`.

    The methods and their parameters may have any names. If the class has gone, this raises.
    """
    if module not in sys.modules:
        return
    owner, package = getattr(sys.modules[module], name), module.partition(".")[0]
    frame = inspect.currentframe()
    while frame:
        # To look at a frame's variables keeps them alive, so the user's own are left alone.
        if str(frame.f_globals.get("__name__")).partition(".")[0] == package:
            code = frame.f_code
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            arguments = [frame.f_locals.get(it) for it in names]
            if arguments and isinstance(arguments[0], owner):
                yield arguments
        frame = frame.f_back


def xarray_variable() -> Any:
    """The one that xarray is defining through h5netcdf, if any."""
    calls = callers("xarray.backends", "H5NetCDFStore")
    given = (it for arguments in calls for it in arguments)
    return next((it for it in given if isinstance(it, sys.modules["xarray"].Variable)), None)
