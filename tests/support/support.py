"""Inputs for the tests, and an exact judge of the guarantees."""

import shutil
from fractions import Fraction
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import boundpack as bp
from boundpack.gpu.catalogue import open_device

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "tests/compat/golden"
FLOATS = ["f2", "f4", "f8"]
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def need_program(name, request):
    if not shutil.which(name):
        required = "programs" in request.config.getoption("require")
        (pytest.fail if required else pytest.skip)(f"{name} is not installed")


def smooth(shape, seed=0, noise=0.0, dtype="f4", offset=0.0, waves=3.0):
    """A few crossing waves of amplitude about one."""
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(*(np.arange(n) / max(shape) for n in shape), indexing="ij", sparse=True)
    field = np.zeros(shape)
    for _ in range(4):
        phase = sum(axis * rng.normal() * 2 * waves for axis in axes) + rng.uniform(0, 6)
        field = field + np.sin(phase) / 2
    return np.asarray(field + offset + noise * rng.normal(size=shape)).astype(dtype)


def land(shape, seed=1):
    """A mask of blobs over about a third of the cells, the same in every plane."""
    return np.broadcast_to(smooth(shape[-2:], seed) > 0.3, shape)


def rain(shape, seed=0):
    return np.maximum(smooth(shape, seed, noise=0.1), 0) ** 3


def series(shape, seed=0):
    """A fixed rough pattern under weather that changes slowly."""
    return smooth(shape, seed, noise=0.004) + smooth(shape[1:], seed + 1, noise=0.5)


def upsampled(knots, factors):
    """By linear interpolation."""
    for axis, factor in enumerate(factors):
        places = np.arange((knots.shape[axis] - 1) * factor + 1) / factor
        line = partial(np.interp, places, np.arange(knots.shape[axis]))
        knots = np.apply_along_axis(line, axis, knots).astype(knots.dtype)
    return knots


def same_bits(a, b):
    return (
        (a.shape, a.dtype, type(a)) == (b.shape, b.dtype, type(b))
        and np.asarray(a).tobytes() == np.asarray(b).tobytes()
        and np.array_equal(np.ma.getmaskarray(a), np.ma.getmaskarray(b))
    )


def cuts_loops_short(device):
    """Mesa's software driver ends a shader's loops after 65,535 trips in all."""
    return device == "wgpu" and "llvmpipe" in open_device(device).description


def on_host(result):
    return result.numpy() if isinstance(result, bp.Tensor) else result


def decoded(blob, device, key=...):
    """A selection as a NumPy array, never a scalar."""
    with bp.open(blob, device=device) as array:
        return on_host(array[key if key is ... else (*key, ...)])


def random_key(shape, rng):
    def side(length):
        if rng.random() < 0.2:
            return int(rng.integers(-length, length))
        first, last = rng.integers(0, length, 2).tolist()
        step = int(rng.choice([1, 1, 1, 2, 45]))
        return slice(first, last + 1, step) if first <= last else slice(first, last, -step)

    return tuple(map(side, shape))


def max_error(x, y):
    return float(np.nanmax(np.abs(x.astype("f8") - y.astype("f8"))))


def front_end(blob):
    (kind,) = bp.info(blob).parts
    return kind


def round_trip(x, **options):
    """Holds a round trip to the guarantees; returns the stream and the result."""
    blob = bp.compress(x, **options)
    y = bp.decompress(blob)
    assert_guarantees(x, y, **options)
    with bp.open(blob) as array:
        assert_unbiased(x, y, array.part_shape, **options)
    raw = np.asarray(x).nbytes + np.ma.isMaskedArray(x) * x.size
    assert len(blob) <= min(raw + 128 + raw // 1000, options.get("max_bytes", np.inf))
    return blob, y


def _equals_kept(values, keep):
    found = np.zeros(values.shape, bool)
    for value in np.atleast_1d(np.array(keep, object)):
        with np.errstate(over="ignore"):
            found |= values == (values.dtype.type(value) if values.dtype.kind == "f" else value)
    return found


def assert_guarantees(x, y, keep=(), **options):
    assert (y.shape, y.dtype) == (x.shape, x.dtype)
    assert np.ma.isMaskedArray(y) == np.ma.isMaskedArray(x)
    assert np.array_equal(np.ma.getmaskarray(x), np.ma.getmaskarray(y))
    shown = ~np.ma.getmaskarray(x).ravel()
    native = x.dtype.newbyteorder("=") if x.dtype != bool else np.dtype("u1")
    x, y = (np.asarray(a).ravel()[shown].astype(native) for a in (x, y))
    special = ~np.isfinite(x) | _equals_kept(x, keep)
    assert x[special].tobytes() == y[special].tobytes(), "a special value changed"
    x, y = x[~special], y[~special]
    if not x.size:
        return
    assert not _equals_kept(y, keep).any(), "a cell decoded to a kept value"
    assert x.min() <= y.min() and y.max() <= x.max(), "a value left the input's range"

    extent = Fraction(x.max().item()) - Fraction(x.min().item())
    named = {name: value for name, value in options.items() if name in _BOUNDS and value}
    if not named:
        assert x.tobytes() == y.tobytes(), "lossless is not"
    for name, value in named.items():
        _BOUNDS[name](x, y, Fraction(value), extent)
        if name != "max_bytes":
            assert not y[x == 0].any(), "a zero moved"
            _assert_lone_ends_stay(x, y, name, _absolute_bound(name, value, extent))


def _absolute_bound(name, value, extent):
    """A pointwise bound stays a share."""
    if name == "psnr":
        return extent * Fraction(10 ** (-value / 20))
    return Fraction(value) * (extent if name == "range_error" else 1)


def _assert_lone_ends_stay(x, y, name, bound):
    distinct = np.unique(x)
    for end, other in (distinct[:2], distinct[:-3:-1]) if len(distinct) > 1 else ():
        reach = bound * (abs(Fraction(end.item())) if name == "pointwise_error" else 1)
        if abs(Fraction(end.item()) - Fraction(other.item())) > reach:
            assert (y[x == end] == end).all(), "an end that stands apart moved"


def _exact_sum(values):
    if values.dtype.kind != "f":
        return sum(values.tolist())
    mantissas, exponents = np.frexp(values.astype("f8"))
    whole = np.ldexp(mantissas, 53).astype("i8")
    return sum(
        sum(whole[exponents == it].tolist()) * Fraction(2) ** (it - 53)
        for it in np.unique(exponents).tolist()
    )


def assert_unbiased(x, y, part_shape, keep=(), rewritable=False, **options):
    """In each part."""
    named = [(name, it) for name, it in options.items() if name in _ERROR_BOUNDS and it]
    counts = ~np.ma.getmaskarray(x)
    x, y = (
        np.asarray(a).astype(x.dtype.newbyteorder("=") if x.dtype != bool else "u1") for a in (x, y)
    )
    counts = counts & np.isfinite(x) & ~_equals_kept(x, keep)
    if not named or not counts.any():
        return
    ((name, value),) = named
    extent = Fraction(x[counts].max().item()) - Fraction(x[counts].min().item())
    bound = _absolute_bound(name, value, extent)
    if name == "pointwise_error":
        counts = counts & (x != 0)
    for corner in product(*(range(0, n, size) for n, size in zip(x.shape, part_shape))):
        box = (*(slice(at, at + size) for at, size in zip(corner, part_shape)), ...)
        before, after = (a[box][np.asarray(counts)[box]] for a in (x, y))
        change, cells = abs(_exact_sum(after) - _exact_sum(before)), len(before)
        magnitudes = _exact_sum(before[before > 0]) - _exact_sum(before[before < 0])
        share = max(Fraction(1, 100), Fraction(2 / max(cells, 1) ** 0.5))
        allowed = share * bound * (magnitudes if name == "pointwise_error" else cells)
        assert change <= max(allowed, Fraction(magnitudes, 100) * rewritable), "a part is biased"


def _exact_errors(x, y):
    return [abs(Fraction(a) - Fraction(b)) for a, b in zip(x.tolist(), y.tolist())]


def _assert_within(x, y, limit, relative=False):
    """Exact; doubles only sort out the cells that are nowhere near the limit."""
    with np.errstate(all="ignore"):
        allowed = float(min(limit, 2**1023)) * (np.abs(x.astype("f8")) if relative else 1)
        errors = np.abs(x.astype("f8") - y.astype("f8"))
    close = (x != y) & ~((errors < allowed * 0.999) & (allowed > 1e-300))
    if x.dtype.kind != "f" and x.dtype.itemsize == 8:
        close = x != y
    for value, error in zip(x[close].tolist(), _exact_errors(x[close], y[close])):
        assert error <= limit * (abs(Fraction(value)) if relative else 1), "the bound is broken"


def _assert_rms(x, y, limit):
    if x.size > 5000 and 1e-300 < limit < 1e300:
        assert np.mean(np.square((x.astype("f8") - y) / float(limit))) <= 1
    else:
        assert sum(error**2 for error in _exact_errors(x, y)) <= limit**2 * x.size


_BOUNDS = {
    "abs_error": lambda x, y, bound, extent: _assert_within(x, y, bound),
    "range_error": lambda x, y, bound, extent: _assert_within(x, y, bound * extent),
    "pointwise_error": lambda x, y, bound, extent: _assert_within(x, y, bound, relative=True),
    "rmse": lambda x, y, bound, extent: _assert_rms(x, y, bound),
    "psnr": lambda x, y, bound, extent: _assert_rms(x, y, extent * Fraction(10 ** (-bound / 20))),
    "max_bytes": lambda x, y, bound, extent: None,
}
_ERROR_BOUNDS = _BOUNDS.keys() - {"max_bytes"}
