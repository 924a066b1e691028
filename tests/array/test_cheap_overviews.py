"""Overviews from a wavelet's low bands, and those that a stream stores."""

import itertools

import numpy as np
import pytest
from block_means import block_means, waves
from crafting import framed, group_checksums
from support import GOLDEN, same_bits, series, upsampled

import boundpack as bp
from boundpack import _native
from boundpack._util import binary
from boundpack._util.dtypes import type_code
from boundpack.array.header import MAGIC
from reference import array as reference


def read(blob, level, axes=None, threads=None, **options):
    """The overview, and the share of the stream that it took."""
    array = bp.open(blob, threads=threads)
    return array.overview(level, axes, **options), array.bytes_read / len(blob)


def wavelet(x, **options):
    blob = bp.compress(x, **{"abs_error": 0.02} | options)
    assert bp.info(blob).parts.keys() - {"empty"} == {"wavelet"}
    return blob


def rough(shape, dtype="f4"):
    return waves(shape, dtype, noise=2)


def coast(shape):
    y, x = np.indices(shape[-2:])
    return np.broadcast_to(np.hypot(y - 70, x - 90) < 50, shape)


def assert_pictures(
    blob, x, tolerance, levels=(1, 3, 5), choices=(None, (-2, -1)), typical=None, **options
):
    """Right, and the same bits in any region, on any threads and build."""
    for level, axes in itertools.product(levels, choices):
        whole = read(blob, level, axes, threads=1, **options)[0]
        shown, means = np.ma.getdata(whole), block_means(x, level, axes)
        np.testing.assert_allclose(shown, means, atol=tolerance, rtol=0)
        assert np.nanmedian(abs(shown - means)) <= (typical or tolerance)
        for build in _native.instruction_sets():
            _native.use_instruction_set(build)
            assert same_bits(read(blob, level, axes, threads=3, **options)[0], whole)
        for region in (np.s_[-1:], np.s_[..., 1:], np.s_[1:3, ..., 2:5]):
            if len(region if isinstance(region, tuple) else ()) <= x.ndim:
                assert same_bits(
                    read(blob, level, axes, region=region, **options)[0], whole[region]
                )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((301, 403), {}),
        ((301, 403), {"part_size": 40_000}),
        ((37, 90, 131), {}),
        ((37, 90, 131), {"part_size": 100_000}),
        ((3, 20, 70, 90), {}),
        ((40, 5, 3, 131), {}),
    ],
)
def test_low_bands_give_the_block_means(shape, options):
    # Neighbours differ by about 1, so half a cell's shift would show. Only the edges are rougher.
    x = waves(shape)
    assert_pictures(wavelet(x, **options), x, 4, choices=(None, (-2, -1), 0, -1), typical=0.2)


def test_low_bands_of_other_pyramids():
    line = waves((50_001,))
    assert_pictures(wavelet(line), line, 1.5, typical=0.02, choices=(None,))
    steady = series((60, 65, 81))
    assert_pictures(wavelet(steady, abs_error=0.01), steady, np.ptp(steady) / 5, levels=(2,))
    linear = upsampled(waves((20, 30)), (8, 8))
    assert_pictures(blob := wavelet(linear, abs_error=1e-3), linear, 0.01)
    assert bp.info(blob).version == 2


@pytest.mark.parametrize("dtype", ["f4", "i4", "c8"])
def test_low_bands_spare_the_fine_ones(dtype):
    x = (waves((600, 700), "c16" if dtype == "c8" else "f8", noise=0.015) * 1000).astype(dtype)
    picture, share = read(wavelet(x, abs_error=30), 3)
    assert share < 0.15
    np.testing.assert_allclose(picture, block_means(x, 3), atol=4000)


@pytest.mark.parametrize("shape", [(200, 260), (20, 150, 170)])
@pytest.mark.parametrize("fill", [np.nan, -9999, "mask"])
def test_low_bands_leave_missing_cells_out(shape, fill):
    x, gone = waves(shape), coast(shape)
    given = np.ma.MaskedArray(x, gone) if fill == "mask" else np.where(gone, fill, x)
    assert_pictures(
        blob := wavelet(given), np.where(gone, np.nan, x), 5, typical=0.2, missing=-9999
    )
    if fill == -9999:
        picture, share = read(blob, 3, missing=fill)
        assert share < 0.6 and same_bits(read(blob, 3)[0], np.nan_to_num(picture, nan=fill))


def test_low_bands_count_real_classes():
    x = np.where(coast((200, 260)), 0, waves((200, 260)))
    blob = wavelet(x, keep=0)
    assert bp.info(blob).sections["classes"]
    assert_pictures(blob, x, 3, typical=0.1)


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.bpk")), ids=lambda it: it.stem)
def test_level_0_of_a_golden_stream_is_what_it_decodes_to(path):
    x, picture = bp.decompress(path), bp.open(path).overview(0)
    values, shown = np.ma.getdata(x), np.ma.getdata(picture)
    real = ~np.isnan(shown)
    assert not (real & np.ma.getmaskarray(x)).any()
    if x.dtype.kind not in "mM":
        np.testing.assert_allclose(shown[real], values[real].astype(shown.dtype), rtol=0)
    assert not (~real & np.isfinite(values) & ~np.ma.getmaskarray(x)).any()


STORED = {
    "sheet": (rough((300, 411)), {"abs_error": 0.01}),
    "volume": (rough((11, 100, 131)), {"abs_error": 0.01}),
    "odd_parts": (rough((11, 150, 171)), {"abs_error": 0.01, "part_size": 30_000}),
    "lossless": (rough((300, 411), "f8"), {}),
    "integers": (rough((300, 411), "i2"), {}),
    "complex": (rough((300, 411), "c8"), {"abs_error": 0.01}),
    "pointwise": (rough((300, 411)), {"pointwise_error": 1e-3}),
    "masked": (np.ma.array(rough((300, 411)), mask=coast((300, 411))), {"abs_error": 0.01}),
    "overlays": (rough((300, 411)), {"abs_error": np.where(coast((300, 411)), 0.001, 0.1)}),
    "rewritable": (rough((300, 411)), {"abs_error": 0.01, "rewritable": True}),
    "wavelet_volume": (waves((30, 100, 131)), {"abs_error": 0.01}),
}


@pytest.mark.parametrize("name", STORED)
def test_a_stored_overview_is_small_cheap_and_right(name):
    x, options = STORED[name]
    plain, blob = bp.compress(x, **options), bp.compress(x, overviews=True, threads=1, **options)
    assert blob == bp.compress(x, overviews=True, threads=3, **options)
    assert len(plain) < len(blob) <= 1.05 * len(plain)
    assert bp.info(blob).sections["overviews"] and bp.info(blob).version == 2
    assert bp.info(blob).max_error == bp.info(plain).max_error
    assert same_bits(bp.decompress(blob), bp.decompress(plain))
    assert read(blob, 3)[1] < 0.06 and read(blob, 3, (-2, -1))[1] < 0.06
    assert_pictures(blob, x, 1.5, levels=(3,))
    assert_pictures(blob, x, 4, levels=(4,), typical=0.5)  # where blocks at a coast count as whole
    for level, axes in (2, None), (3, -1):
        assert same_bits(read(blob, level, axes)[0], read(plain, level, axes)[0])


@pytest.mark.parametrize("seed", [35, 49, 53, 65])
def test_overviews_have_no_say_in_how_slices_are_arranged(seed):
    rng = np.random.default_rng(seed)
    slices, side = rng.integers(2, 7), rng.integers(24, 70)
    x = rng.normal(size=(slices, side, side)).cumsum(2)
    x = (x * (1 + rng.random((slices, 1, 1)) * rng.choice([1, 4, 20]))).astype("f4")
    plain, blob = (bp.compress(x, range_error=1e-3, per=0, overviews=it) for it in (False, True))
    assert same_bits(bp.decompress(blob), bp.decompress(plain))


def test_a_stored_overview_is_the_reference_decoders():
    blob = (GOLDEN / "overviews_complex.bpk").read_bytes()
    real, imaginary = reference.stored_overviews(blob)
    np.testing.assert_array_equal(read(blob, 3, (1, 2))[0], real + 1j * imaginary)


def test_noise_stays_within_the_bound_on_size():
    x = np.random.default_rng(0).integers(0, 256, (300, 400), "u1")
    blob = bp.compress(x, overviews=True)
    assert x.nbytes < len(blob) <= 1.05 * len(bp.compress(x))
    assert read(blob, 3)[1] < 0.05


def test_max_bytes_counts_the_overview():
    blob = bp.compress(rough((300, 411)), max_bytes=60_000, overviews=True)
    assert 57_000 < len(blob) <= 60_000 and bp.info(blob).sections["overviews"]


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (waves((900, 900), noise=0.3), {"abs_error": 0.5}),
        (np.zeros((100, 100)), {}),
        (np.zeros((100, 100)), {"part_size": 2000}),
        (rough((7, 7, 7)), {}),
        (np.zeros((0, 100)), {}),
        (np.float32(3), {}),
    ],
)
def test_a_stream_that_needs_none_or_has_no_room_keeps_its_bytes(x, options):
    assert bp.compress(x, overviews=True, **options) == bp.compress(x, **options)


def test_a_tile_without_room_is_decoded():
    x = rough((512, 250))
    x[256:] = 7
    blob = bp.compress(x, abs_error=0.01, part_size=65_000, overviews=True)
    assert {it is None for it in reference.stored_overviews(blob)} == {True, False}
    assert_pictures(blob, x, 0.5, levels=(3,))


@pytest.mark.parametrize(("fill", "keep"), [(50, [50, 51]), (-9999, [])])
def test_a_stored_overview_serves_for_a_fill_that_it_set_apart(fill, keep):
    x = np.where(gone := coast((300, 411)), fill, rough((300, 411), "i2"))
    blob = bp.compress(x, keep=keep, overviews=True)
    means = block_means(np.where(gone | np.isin(x, keep), np.nan, x), 3)
    for missing, expected in ((), np.nan_to_num(means, nan=fill)), ((fill, *keep, -32767), means):
        picture, share = read(blob, 3, missing=missing)
        np.testing.assert_allclose(picture, expected, atol=1.5)
        np.testing.assert_array_equal(picture[np.isnan(means)], expected[np.isnan(means)])
        assert share < 0.06


def test_a_damaged_overview_is_found_and_spares_the_values():
    blob = bytearray(bp.compress(rough((300, 411)), abs_error=0.01, overviews=True))
    whole = bp.decompress(blob)
    blob[-20] ^= 1
    assert same_bits(bp.decompress(blob), whole)
    for use in (lambda: read(blob, 3), lambda: bp.upload(blob, "cpu")):
        with pytest.raises(bp.CorruptStreamError, match="checksum"):
            use()


def test_a_file_gives_what_bytes_do(tmp_path):
    x, options = STORED["odd_parts"]
    bp.save(path := tmp_path / "x.bpk", x, overviews=True, **options)
    assert path.read_bytes() == bp.compress(x, overviews=True, **options)
    with bp.open(path) as array:
        assert same_bits(array.overview(3), read(path.read_bytes(), 3)[0])
        assert array.bytes_read < 0.15 * array.stream_size


@pytest.mark.parametrize(
    ("version", "fields", "overview", "message"),
    [
        (2, [1], b"\2", None),
        (1, [1], b"\2", "header"),
        (2, [0], b"\2", "no such axes"),
        (2, [2], b"\2", "no such axes"),
        (2, [1], b"\0", "neither empty nor coded"),
    ],
)
def test_the_limits_of_the_format(version, fields, overview, message):
    cells, head = bytes(range(16)), binary.Writer()
    head.unsigned(version, type_code(np.dtype("u1")), 256, 1, len(cells), 0, *fields)
    start, part = MAGIC + head.frame(0), framed(b"\0" + group_checksums(cells, [0, 16]), 1) + cells
    blob = start + (len(start) + 8 + len(part)).to_bytes(8, "little") + part + framed(overview, 2)
    if message is None:
        assert read(blob, 3)[0].tolist() == [3.5, 11.5]
        return
    with pytest.raises(bp.CorruptStreamError, match=message):
        read(blob, 3)


def test_working_memory_is_held_to_its_limit():
    blob = bp.compress(rough((1500, 1500)), abs_error=1, overviews=True)
    stream, means = _native.open_stream(blob, len(blob), 4 << 20), np.empty((375, 375), "f4")
    stream.begin_overview(3, 3, [], [0, 0], means[:188, :188], False).step(None, 1, None)
    with pytest.raises(bp.Error, match="working memory"):
        stream.begin_overview(2, 3, [], [0, 0], means, False).step(None, 1, None)
