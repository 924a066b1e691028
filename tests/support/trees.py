"""Trees of files for the tests of recipes and archives."""

import os
from pathlib import Path

import netCDF4
import numpy as np
from support import rain, smooth

SHAPE = 6, 48, 64
RECIPE = """\
[[rule]]
match = "PREC*"
pointwise_error = 0.02

[[rule]]
match = "*"
range_error = 1e-3
"""


def history(path, seed=0, format="NETCDF4", **options):
    """A model's output, with temperature, rain and weights."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, length in zip(("time", "lat", "lon"), SHAPE):
            file.createDimension(name, length)
            file.createVariable(name, "f8", [name])[:] = np.arange(length) * 1.1 + seed
        file.createVariable("gw", "f8", ["lat"])[:] = np.hanning(SHAPE[1])
        fields = {"TS": 280 + 9 * smooth(SHAPE, seed, 0.01), "PRECT": 1e-7 * rain(SHAPE, seed)}
        for name, values in fields.items():
            file.createVariable(name, "f4", ("time", "lat", "lon"), **options)[:] = values
        file["TS"].standard_name = "surface_temperature"


def values(path, name):
    with netCDF4.Dataset(path) as file:
        return file[name][:].filled()


def snapshot(root, content=True):
    """Each item's mode and time, and its bytes or link."""
    found = {}
    for path in (Path(root), *Path(root).rglob("*")):
        facts = path.lstat()
        inside = (
            os.readlink(path)
            if path.is_symlink()
            else path.is_file() and content and path.read_bytes()
        )
        found[str(path.relative_to(root))] = facts.st_mode, facts.st_mtime_ns, inside
    return found


def flip(path, place, bit=0):
    """As decay would, it leaves the file's times alone."""
    facts, data = os.stat(path), bytearray(Path(path).read_bytes())
    data[place] ^= 1 << bit
    Path(path).write_bytes(data)
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
