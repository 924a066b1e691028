"""Generated arrays, bounds and options."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import FLOATS, INTEGERS, smooth

dtypes = st.sampled_from([*FLOATS * 4, *INTEGERS, "?", ">f4", ">f8", ">i2"]).map(np.dtype)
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
    field = smooth(shape, seed, draw(st.sampled_from([0, 1e-3, 0.1, 3])), "f8")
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
    if draw(st.booleans()):
        options["block_shape"] = [draw(st.sampled_from([1, 3, 8, 17, 1000])) for _ in x.shape]
    if draw(st.integers(0, 3)) == 0:
        options["part_size"] = max(x.size // draw(st.integers(2, 6)), 1)
    return options


@st.composite
def cases(draw):
    x = draw(arrays())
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
