"""The guarantees over generated shapes, dtypes, strides, special values and bounds."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import FLOATS, INTEGERS, assert_guarantees, round_trip, same_bits, smooth

import boundpack as bp
from boundpack import kernels
from boundpack.array import reference

pytestmark = pytest.mark.filterwarnings("ignore:.*looks like a fill value")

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


@settings(max_examples=4 * settings.default.max_examples)
@given(cases())
def test_guarantees_hold(case):
    x, options = case
    before = x.copy()
    round_trip(x, **options)
    assert same_bits(x, before)


@given(cases())
def test_every_build_and_the_reference_agree(case):
    x, options = case
    blob = bp.compress(x, **options)
    expected = reference.decode(blob)
    for build in kernels.builds():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernels, "native", kernels.load(build))
            assert bp.compress(x, **options) == blob
            assert same_bits(bp.decompress(blob), expected)


@given(cases(), st.data())
def test_a_region_equals_that_slice_of_the_whole(case, data):
    x, options = case
    blob = bp.compress(x, **options)
    whole = bp.decompress(blob)
    with bp.open(blob) as array:
        for _ in range(4):
            key = data.draw(hnp.basic_indices(x.shape, allow_newaxis=True))
            region, expected = array[key], whole[key]
            assert type(region) is type(expected)
            assert expected is np.ma.masked or same_bits(region, expected)


@settings(max_examples=settings.default.max_examples // 3)
@given(arrays(), st.floats(0, 1), st.data())
def test_max_bytes_is_met_or_names_a_minimum_that_is(x, share, data):
    options = data.draw(layouts(x))
    try:
        round_trip(x, max_bytes=int(share * x.nbytes) + 1, **options)
    except ValueError as error:
        minimum = int(re.search(r"minimum for this array is (\d+)", str(error))[1])
        assert minimum > int(share * x.nbytes) + 1
        round_trip(x, max_bytes=minimum, **options)


@given(arrays().map(np.ma.getdata).filter(np.size), st.data())
def test_rewrites_stay_within_the_bound_of_the_first_values(x, data):
    options = {"abs_error": data.draw(errors(x)), "rewritable": True, **data.draw(layouts(x))}
    rng, first, stored = np.random.default_rng(0), x.copy(), x.copy()
    for _ in range(4):
        stored = round_trip(stored, **options)[1]
        # With the extremes in view, only the bound and the special values are at stake.
        extremes = finite_values(x)
        pad = np.sort(extremes)[[0, -1]] if len(extremes) else extremes
        both = [np.concatenate([a.ravel(), pad]) for a in (first, stored)]
        assert_guarantees(*both, abs_error=options["abs_error"])
        edited = rng.random(x.shape) < 0.3
        first[edited] = stored[edited] = rng.choice(x.ravel())
