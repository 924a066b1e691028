"""The arrays that the benchmarks run on."""

import numpy as np

LEVELS = (1e-2, 1e-3, 1e-4)  # error bounds, as shares of a field's range


def load_fields(folder):
    """(name, array) for every .npy file and every array of an .npz file, if it holds floats."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".npy", ".npz"))
    if not paths:
        raise SystemExit(f"{folder} has no .npy or .npz files")
    for path in paths:
        loaded = np.load(path)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        for key, x in arrays.items():
            name = path.stem if len(arrays) == 1 else f"{path.stem}/{key}"
            if x.dtype.kind != "f" or x.itemsize < 4 or not 0 < value_range(x) < np.inf:
                print(f"{name}: skipped; the peers need float32 or float64 with a finite range")
                continue
            yield name, np.ascontiguousarray(x.squeeze(), x.dtype.newbyteorder("="))


def value_range(x):
    known = x[~np.isnan(x)]
    return float(known.max()) - float(known.min()) if known.size else 0.0


def mirrored(x, shape):
    """Cropped or mirrored out to a shape, with a few cells nudged so that no slice repeats."""
    x = x[tuple(map(slice, shape))]
    x = np.pad(x, [(0, n - have) for n, have in zip(shape, x.shape)], "symmetric")
    places = np.random.default_rng(0)
    for _ in range(8):  # since zeros and missing cells stay as they are
        cells = tuple(places.permutation(max(shape)) % n for n in shape)
        x[cells] = np.nextafter(x[cells], 0) if x.dtype.kind == "f" else x[cells] ^ 1
    return x
