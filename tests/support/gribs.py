"""Makes GRIB messages from ecCodes' samples, and reads them back with ecCodes alone."""

import eccodes
import numpy as np


def waves(count, seed=0):
    rng = np.random.default_rng(seed)
    return 280 + 20 * np.sin(np.arange(count) / 17 + seed) + rng.normal(size=count)


def small_grid(ni=16, nj=9):
    return {
        "Ni": ni,
        "Nj": nj,
        "latitudeOfFirstGridPointInDegrees": 40.0,
        "latitudeOfLastGridPointInDegrees": 40.0 - (nj - 1) / 2,
        "longitudeOfFirstGridPointInDegrees": 10.0,
        "longitudeOfLastGridPointInDegrees": 10.0 + (ni - 1) / 2,
        "iDirectionIncrementInDegrees": 0.5,
        "jDirectionIncrementInDegrees": 0.5,
    }


def message(sample="regular_ll_pl_grib2", values=None, seed=0, packing=None, **keys):
    """NaN among the values makes a bitmap."""
    if sample.startswith("regular_ll") and not {"Ni", "Nx"} & keys.keys():
        keys = small_grid() | keys
    handle = eccodes.codes_grib_new_from_samples(sample)
    try:
        count = eccodes.codes_get_size(handle, "values")
        for key, value in ({"bitsPerValue": 12} | keys).items():
            eccodes.codes_set(handle, key, value)
        if values is None:
            sides = [keys.get(it, 0) for it in (("Ni", "Nj") if "Ni" in keys else ("Nx", "Ny"))]
            values = waves(sides[0] * sides[1] or count, seed)
        if np.isnan(values).any():
            eccodes.codes_set(handle, "bitmapPresent", 1)
            eccodes.codes_set(handle, "missingValue", 1e30)
        eccodes.codes_set_values(handle, cells := np.nan_to_num(np.ravel(values), nan=1e30))
        if packing:
            eccodes.codes_set(handle, "packingType", packing)
            eccodes.codes_set_values(handle, cells)
        return eccodes.codes_get_message(handle)
    finally:
        eccodes.codes_release(handle)


def key(data, name):
    handle = eccodes.codes_new_from_message(data)
    try:
        eccodes.codes_set(handle, "missingValue", 1e30)
        many = eccodes.codes_get_size(handle, name) > 1
        return (eccodes.codes_get_array if many else eccodes.codes_get)(handle, name)
    finally:
        eccodes.codes_release(handle)


def decoded(data):
    values = key(data, "values")
    return np.where(values == 1e30, np.nan, values)


def sections(data):
    """Of a message of edition 2, by number."""
    found, at = [], 16
    while at < len(data) - 4:
        found.append(data[at : (at := at + int.from_bytes(data[at : at + 4]))])
    return {it[4]: it for it in found}


def assembled(first, parts):
    body = b"".join(parts) + b"7777"
    return first[:8] + (16 + len(body)).to_bytes(8) + body
