"""Generated arrays, bounds and options."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import FLOATS, INTEGERS, smooth, upsampled

dtypes = st.sampled_from([*FLOATS * 4, *INTEGERS, "?", ">f4", ">f8", ">i2"]).map(np.dtype)
noises = st.sampled_from([0, 1e-3, 0.1, 3])
shapes = st.one_of(
    st.lists(st.integers(0, 5), max_size=6),
    st.lists(st.integers(1, 3000), min_size=1, max_size=1),
    st.lists(st.integers(1, 80), min_size=2, max_size=2),
    st.lists(st.integers(1, 30), min_size=3, max_size=3),
    st.lists(st.integers(1, 11), min_size=4, max_size=4),
).map(tuple)


@st.composite
def arrays(draw, dtypes=dtypes):
    dtype, shape, seed = draw(dtypes), draw(shapes), draw(st.integers(0, 99))
    rng = np.random.default_rng(seed)
    field = smooth(shape, seed, draw(noises), "f8")
    if draw(st.integers(0, 9)) == 0:
        x = rng.integers(0, 2 if dtype.kind == "b" else 256, field.size * dtype.itemsize, np.uint8)
        x = x.view(dtype).reshape(shape)
    elif dtype.kind == "f":
        limits = np.finfo(dtype)
        scale = draw(st.sampled_from([1, 1, 1, 40, limits.max / 16, limits.smallest_normal / 4]))
        field = draw(st.sampled_from([field, np.round(field * 30) / 10, np.maximum(field, 0)]))
        offset = draw(st.sampled_from([0, 0, 7]))
        x = np.asarray(np.clip(field + offset, -15, 15) * float(scale)).astype(dtype)
    elif dtype.kind == "b":
        x = np.asarray(field > 0)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        scale = draw(st.sampled_from([3, 100, high // 2]))
        centre = draw(st.sampled_from([0, low, high, high // 2]))
        numbers = [min(max(centre + int(v * scale), low), high) for v in field.ravel().tolist()]
        x = np.array(numbers, dtype).reshape(shape)
    for _ in range(draw(st.integers(0, 3))):
        share = draw(st.sampled_from([0.002, 0.05, 0.5]))
        x[rng.random(shape) < share] = draw(hnp.from_dtype(dtype))
    if x.ndim and draw(st.booleans()):
        steps = tuple(slice(None, None, draw(st.sampled_from([1, 2, -1]))) for _ in shape)
        x = x[steps].transpose(draw(st.permutations(range(x.ndim))))
    if draw(st.integers(0, 5)) == 0:
        x = np.ma.MaskedArray(x, rng.random(x.shape) < draw(st.sampled_from([0, 0.2, 1])))
    return x


@st.composite
def lopsided_arrays(draw):
    """Skewed, sparse or few-valued, and large enough for a bias to stand out from chance."""
    shape = draw(st.sampled_from([(3000,), (60_000,), (90, 110), (250, 300), (12, 60, 70)]))
    seed = draw(st.integers(0, 99))
    rng, field = np.random.default_rng(seed), smooth(shape, seed, draw(noises), "f8")
    levels = rng.gamma(0.7, 2, draw(st.integers(2, 9)))
    stepped = levels[(np.abs(field) * len(levels)).astype(int) % len(levels)]
    kinds = [
        lambda: np.exp(3 * field),
        lambda: np.maximum(field, 0) ** 3,
        lambda: np.exp(-40 * field**2),
        lambda: field**5,
        lambda: np.minimum(field, 0.1),
        lambda: rng.gamma(0.2, 1, shape),
        lambda: rng.exponential(1, shape) * (rng.random(shape) < 0.05),
        lambda: np.where(field > 0.4, 0, field + 1.5),
        lambda: stepped,
        lambda: stepped * (field > 0) + 1e-4 * rng.random(shape) * (field > 0),
        lambda: np.round(np.exp(2 * field), 1),
    ]
    x = draw(st.sampled_from(kinds))() * draw(st.sampled_from([1, 1, -1]))
    x = x + draw(st.sampled_from([0, 0, 0, 0.37, 280]))
    dtype = np.dtype(draw(st.sampled_from(["f4", "f4", "f8", "f2", "u1", "i2", "i4", "i8"])))
    if dtype.kind != "f":
        x = np.rint(x * draw(st.sampled_from([3, 20, 500])))
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    x = np.clip(x, limits.min, min(float(limits.max), 2**62)).astype(dtype)
    if dtype.itemsize > 1 and draw(st.booleans()):
        fill = draw(st.sampled_from([-999, -1, np.nan if dtype.kind == "f" else 32767]))
        x[rng.random(shape) < draw(st.sampled_from([1e-4, 0.01, 0.3]))] = fill
    return x


@st.composite
def structured_arrays(draw):
    """With repeats, even spacing, spikes, unlike components or a huge range."""
    seed = draw(st.integers(0, 99))
    rng = np.random.default_rng(seed)
    shape = draw(st.sampled_from([(5000,), (70, 90), (3, 2500), (2500, 3), (9, 21, 35)]))
    field, size = smooth(shape, seed, draw(noises), "f8"), int(np.prod(shape))

    def repeated():
        lengths = [draw(st.integers(1, n)) for n in shape]
        ways = [
            [np.arange(n) % m, (np.arange(n) + seed) // m % m, rng.integers(0, m, n), np.arange(n)]
            for n, m in zip(shape, lengths)
        ]
        return field[np.ix_(*(its[draw(st.integers(0, 3))] for its in ways))]

    def spaced():
        counts = np.cumsum(1 + (rng.random(size) < draw(st.sampled_from([0, 0.01])))) - 1
        start, step = (
            draw(st.sampled_from([0, -7.3, 1.7e9])),
            draw(st.sampled_from([0.1, -3, 1e-7])),
        )
        ways = start + counts * step, counts / 48, np.cumsum(np.full(size, step))
        return draw(st.sampled_from(ways)).reshape(shape)

    def spiked():
        heights = rng.normal(size=shape) * draw(st.sampled_from([1, 50, 1e6]))
        return field + heights * (rng.random(shape) < draw(st.sampled_from([1e-3, 0.02])))

    kinds = [
        repeated,
        spaced,
        spiked,
        lambda: upsampled(rng.normal(size=[n // 4 + 2 for n in shape]), [4] * len(shape)),
        lambda: field * 10.0 ** (np.indices(shape)[np.argmin(shape)] % 4) + 3,
        lambda: 10 ** (12 * field) * draw(st.sampled_from([1, np.sign(field)])),
        lambda: np.round(field * 3) * 1.37,
    ]
    dtype = np.dtype(draw(st.sampled_from(["f4", "f4", "f8", "f8", "f2", "i2", "i8"])))
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    x = draw(st.sampled_from(kinds))() * (1 if dtype.kind == "f" else 100)
    x = np.clip(x, max(float(limits.min), -(2**62)), min(float(limits.max), 2**62)).astype(dtype)
    if draw(st.integers(0, 3)) == 0:
        x[1::7] = np.nan if dtype.kind == "f" else -999
    return np.ma.masked_greater(x, np.nanmedian(x)) if draw(st.integers(0, 7)) == 0 else x


@st.composite
def structured_cases(draw):
    return draw(cases(structured_arrays()))


@st.composite
def loose_errors(draw, x):
    """In proportion to the spread of most values."""
    low, high = np.quantile(finite_values(x).astype("f8"), [0.31, 0.99])
    return float(high - low or 1) * draw(st.sampled_from([3e-3, 0.01, 0.03, 0.1, 0.4, 2, 40]))


@st.composite
def lopsided_cases(draw):
    x = draw(lopsided_arrays())
    bound = draw(
        st.one_of(
            st.fixed_dictionaries({"abs_error": loose_errors(x)}),
            st.fixed_dictionaries({"abs_error": loose_errors(x), "rewritable": st.just(True)}),
            st.fixed_dictionaries({"range_error": st.sampled_from([1e-3, 1e-2, 0.1])}),
            st.fixed_dictionaries({"pointwise_error": st.sampled_from([1e-3, 0.02, 0.3])}),
            st.fixed_dictionaries({"rmse": loose_errors(x)}),
            st.fixed_dictionaries({"psnr": st.sampled_from([20, 40, 60])}),
        )
    )
    return x, bound | draw(layouts(x))


def finite_values(x):
    values = np.asarray(x).ravel()
    return values[np.isfinite(values)]


@st.composite
def errors(draw, x):
    values = finite_values(x)
    typical = abs(float(np.sort(values)[len(values) * 3 // 4])) if len(values) else 1.0
    share = draw(st.sampled_from([1e-13, 1e-7, 1e-5, 1e-3, 1e-2, 0.1, 0.5, 3]))
    near = st.just(min((typical or 1.0) * share, 1e308))
    return draw(st.one_of(near, near, st.floats(0, 1e308), st.integers(0, 4)))


@st.composite
def layouts(draw, x):
    options = {"effort": draw(st.sampled_from(["default", "default", "fast"]))}
    if len(values := finite_values(x)) and draw(st.booleans()):
        options["keep"] = draw(st.lists(st.sampled_from([0, 1, values[0].item()]), max_size=2))
    for name in draw(st.sampled_from([(), (), ["block_shape"], ["block_shape"], ["read_shape"]])):
        options[name] = [draw(st.sampled_from([1, 3, 8, 17, 1000])) for _ in x.shape]
    if draw(st.integers(0, 3)) == 0:
        options["part_size"] = max(x.size // draw(st.integers(2, 6)), 1)
    return options


@st.composite
def cases(draw, inputs=None):
    x = draw(arrays() if inputs is None else inputs)
    shares = st.sampled_from([1e-12, 1e-7, 1e-4, 1e-3, 1e-2, 0.05, 0.9])
    bound = draw(
        st.one_of(
            st.just({}),
            st.fixed_dictionaries({"abs_error": errors(x), "rewritable": st.booleans()}),
            st.fixed_dictionaries({"range_error": shares}),
            st.fixed_dictionaries({"pointwise_error": shares}),
            st.fixed_dictionaries({"rmse": errors(x)}),
            st.fixed_dictionaries({"psnr": st.sampled_from([0.5, 30, 55, 90, 400])}),
        )
    )
    return x, bound | draw(layouts(x))
