"""The guarantees over generated shapes, dtypes, strides, special values and bounds."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from strategies import (
    arrays,
    cases,
    errors,
    finite_values,
    layouts,
    loose_errors,
    lopsided_arrays,
    lopsided_cases,
    structured_cases,
)
from support import assert_guarantees, max_error, round_trip, same_bits

import boundpack as bp
from boundpack import _native
from reference import array as reference


@settings(max_examples=4 * settings.default.max_examples)
@given(cases())
def test_guarantees_hold(case):
    x, options = case
    before = x.copy()
    round_trip(x, **options)
    assert same_bits(x, before)


@pytest.mark.slow
@settings(max_examples=2 * settings.default.max_examples)
@given(lopsided_cases())
def test_guarantees_hold_on_lopsided_data(case):
    round_trip(case[0], **case[1])


@pytest.mark.slow
@settings(max_examples=2 * settings.default.max_examples)
@given(structured_cases(), st.data())
def test_guarantees_hold_on_structured_data(case, data):
    x, options = case
    blob, y = round_trip(x, **options)
    key = (*data.draw(st.tuples(*map(st.slices, x.shape))), ...)
    assert same_bits(bp.open(blob)[key], y[key])


@pytest.mark.parametrize("options", [{"abs_error": 0.04}, {"pointwise_error": 0.01}])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_a_bound_that_makes_a_class_of_a_common_value_costs_nothing(dtype, options):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((250, 300)) < 0.38, -4, 0).astype(dtype)
    x[rng.random(x.shape) < 0.01] = -999
    assert len(bp.compress(x, **options)) <= 1.02 * len(bp.compress(x))


@pytest.mark.slow
@given(st.one_of(structured_cases(), lopsided_cases()))
def test_a_bound_never_makes_a_stream_larger(case):
    x, options = case[0], case[1] | {"read_shape": None}
    layout = {name: options.get(name) for name in ("effort", "block_shape", "part_size", "keep")}
    lossy = bp.compress(x, **options | {"rewritable": False})
    records = 16 + 32 * sum(bp.info(lossy).parts.values())  # of the bound and the errors
    assert len(lossy) <= 1.02 * len(bp.compress(x, **layout)) + records


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 10)
@given(lopsided_cases())
def test_the_best_effort_holds_them_on_lopsided_data(case):
    x, options = case
    round_trip(x[..., :70], **options | {"effort": "best"})


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 2)
@given(cases())
def test_the_best_effort_holds_and_is_never_larger(case):
    x, options = case
    best, _ = round_trip(x, **options | {"effort": "best"})
    assert len(best) <= len(bp.compress(x, **options | {"effort": "default"}))


@pytest.mark.slow
@given(
    st.one_of(
        cases(),
        lopsided_cases()
        .map(lambda it: (it[0].ravel()[:2500], it[1]))
        .filter(lambda it: not {"block_shape", "read_shape"} & set(it[1])),
    )
)
def test_every_build_and_the_reference_agree(case):
    x, options = case
    blob = bp.compress(x, **options)
    expected = reference.decode(blob)
    for build in reversed(_native.instruction_sets()):
        _native.use_instruction_set(build)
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


@pytest.mark.slow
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


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 5)
@given(lopsided_arrays(), st.data())
def test_rewrites_stay_within_the_bound_as_the_lattice_nests_and_coarsens(x, data):
    bound, rng = data.draw(loose_errors(x)), np.random.default_rng(0)
    options = {"abs_error": bound, "rewritable": True, "effort": "fast"}
    first, stored = x.copy(), x.copy()
    for share in (0.2, 0.9, 0.5, 0.9):
        stored = round_trip(stored, **options)[1]
        assert max_error(first, stored) <= bound
        # New cells with another skew, or with none, call for another lattice.
        edited, values = rng.random(x.shape) < share, np.sort(finite_values(x))
        ranks = rng.random(x.shape) ** rng.choice([0.1, 1, 10]) * (len(values) - 1)
        first[edited] = stored[edited] = values[ranks.astype(int)][edited]
