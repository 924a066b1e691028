"""A small dataset with the traps that real ones have, and a judge that uses netCDF4 alone."""

import netCDF4
import numpy as np
from support import land, smooth

SHAPE = (10, 36, 50)
LAND = land(SHAPE)
DIMS = ("time", "y", "x")


def write_ocean(path, format="NETCDF4", year=0, scale=0.001, own_epoch=False):
    sea = np.ma.MaskedArray(smooth(SHAPE, year, noise=0.01, offset=280), LAND)
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts({"title": 'Gödel "sea" $x$', "levels": np.array([1, 2], "i2")})
        for name, length in zip((*DIMS, "ends", "letters"), (None, *SHAPE[1:], 2, 4)):
            file.createDimension(name, length)

        def add(name, dtype, dims, values, fill=None, **attrs):
            variable = file.createVariable(name, dtype, dims, fill_value=fill)
            variable.setncatts(attrs)
            variable[:] = values

        days = np.arange(SHAPE[0]) + 0.123 + (0 if own_epoch else 365 * year)
        units = f"days since {2000 + year * own_epoch}-01-01"
        add("time", "f8", ("time",), days, units=units, calendar="noleap", bounds="spans")
        add("spans", "f8", ("time", "ends"), days[:, None] + [-0.5, 0.5])
        add("x", "f4", ("x",), np.arange(SHAPE[2]) / 7)
        add("place", "f4", DIMS[1:], smooth(SHAPE[1:], 5))
        add("sst", "f4", DIMS, sea, -1e34, units="K", coordinates="place")
        add("wind", "f8", DIMS, sea.filled(-9999) * 1.0, missing_value=-9999.0)
        packing = {"scale_factor": np.float32(scale), "add_offset": np.float32(280 + year)}
        add("packed", "i2", DIMS, sea, -32767, **packing)
        add("count", "i4", DIMS, (sea * 100).astype("i4"), -1)
        add("code", "S1", ("letters",), np.array(list("abcd"), "S1"))
        add("depth", "f4", (), 2.517)
        if format == "NETCDF4":
            file.createVariable("label", str, ("time",))[:] = np.array(["é" * n for n in range(10)])
            group = file.createGroup("deep/er")
            group.note = "inner"
            group.createDimension("x", 7)
            group.createVariable("sst", "f4", DIMS)[:] = sea.data[..., :7]


def walk(group):
    yield group
    for inner in group.groups.values():
        yield from walk(inner)


def attributes(owner, lossy=False):
    """If it is `lossy`, without the record of that."""
    found = {name: owner.getncattr(name) for name in owner.ncattrs()}
    if lossy:
        found.pop("boundpack_error", None)
        if found.get("history", "").startswith("boundpack: lossy compression"):
            del found["history"]
    return {name: repr(it) for name, it in found.items()}


def structure(path, lossy=False):
    with netCDF4.Dataset(path) as file:
        return {
            group.path: (
                attributes(group, lossy),
                {name: (len(it), it.isunlimited()) for name, it in group.dimensions.items()},
                [
                    (k, it.dtype, it.dimensions, attributes(it, lossy))
                    for k, it in group.variables.items()
                ],
            )
            for group in walk(file)
        }


def values(path):
    """In physical units, and masked."""
    with netCDF4.Dataset(path) as file:
        return {
            f"{group.path}/{name}".lstrip("/"): it[...]
            for group in walk(file)
            for name, it in group.variables.items()
        }


def assert_within(original, decoded, bounds):
    """The variables that are not in `bounds` must be exact, and the others must use theirs."""
    assert original.keys() == decoded.keys()
    for name, x in original.items():
        y = decoded[name]
        assert np.array_equal(np.ma.getmaskarray(x), np.ma.getmaskarray(y)), name
        if name in bounds:
            assert bounds[name] / 2 < np.abs(x.astype("f8") - y).max() <= bounds[name], name
        else:
            assert np.ma.allequal(x, y), name
