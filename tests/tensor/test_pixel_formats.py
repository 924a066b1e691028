"""Tensor.convert, against FFmpeg and against the standards' formulas."""

import itertools
import json
import pickle

import av
import memories
import numpy as np
import pytest
from av.video.reformatter import Interpolation
from scipy import ndimage
from support import GOLDEN

import boundpack as bp
from boundpack import Colorimetry, Tensor
from boundpack.tensor import conversion
from boundpack.tensor.images import FORMATS

make = memories.fixture_over(memories.KINDS)

YCBCR = "yuyv", "nv12", "nv16"
RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
HD = Colorimetry(encoding="bt709", range="limited")
PAIRS = list(itertools.product(FORMATS, repeat=2))


def channels(image):
    """Views of red, green, blue and alpha, or of luma and chroma."""
    first, *others = (it.numpy() for it in image.planes)
    if image.format == "yuyv":
        return [first[..., 0], first[:, ::2, 1], first[:, 1::2, 1]]
    if image.format in YCBCR:
        return [first, others[0][..., 0], others[0][..., 1]]
    order = {"rgb": (0, 1, 2), "rgba": (0, 1, 2, 3), "bgra": (2, 1, 0, 3)}.get(image.format)
    return [first[..., it] for it in order] if order else [first, *others]


def noise(width, height, format, colorimetry=None, dtype="u1"):
    image = Tensor.image(width, height, format, dtype, colorimetry=colorimetry)
    return image.copy_from(
        np.random.default_rng(0).integers(0, np.iinfo(dtype).max, image.shape, dtype, True)
    )


def same(first, second):
    return all(map(np.array_equal, channels(first), channels(second)))


def scales(image):
    """Black and the span, of luma or RGB and of chroma."""
    unit = 256 ** (image.dtype.itemsize - 1)
    if image.colorimetry and image.colorimetry.range == "limited":
        return (16 * unit, 219 * unit), (128 * unit, 224 * unit)
    return (0, 256 * unit - 1), (128 * unit, 256 * unit - 1)


def chroma_places(image):
    """For each axis: the pixels for each chroma sample, and where the first sample lies."""
    down, across = {"left": (0.5, 0), "top_left": (0, 0)}.get(image.colorimetry.siting, (0.5, 0.5))
    return (2, down) if image.format == "nv12" else (1, 0), (2, across)


def true_rgb(image):
    (black, span), (middle, swing) = scales(image)
    first, *others = (it.astype(float) for it in channels(image)[:3])
    if image.format not in YCBCR:
        return [(it - black) / span for it in [first, *(others or [first] * 2)]]
    pixels, axes = np.indices(first.shape), chroma_places(image)
    if image.colorimetry.siting:
        places = [(at - start) / step for at, (step, start) in zip(pixels, axes)]
    else:
        places = [at // step for at, (step, _) in zip(pixels, axes)]
    cb, cr = (
        (ndimage.map_coordinates(it, places, order=1, mode="nearest") - middle) / swing
        for it in others
    )
    (kr, kb), luma = RED_AND_BLUE[image.colorimetry.encoding], (first - black) / span
    red, blue = luma + 2 * (1 - kr) * cr, luma + 2 * (1 - kb) * cb
    return [red, (luma - kr * red - kb * blue) / (1 - kr - kb), blue]


def true_levels(rgb, image):
    (black, span), (middle, swing) = scales(image)
    if image.format not in (*YCBCR, "grey"):
        return [black + span * it for it in rgb]
    kr, kb = RED_AND_BLUE[image.colorimetry.encoding]
    luma = kr * rgb[0] + (1 - kr - kb) * rgb[1] + kb * rgb[2]
    levels = [black + span * luma]
    for chroma in (rgb[2] - luma) / (2 - 2 * kb), (rgb[0] - luma) / (2 - 2 * kr):
        for axis, (step, start) in enumerate(chroma_places(image)):
            weights = [0, 1, 0] if step == 1 else [0, 0.5, 0.5] if start else [0.25, 0.5, 0.25]
            chroma = ndimage.correlate1d(chroma, weights, axis, mode="nearest")
            chroma = chroma.take(range(0, chroma.shape[axis], step), axis)
        levels.append(middle + swing * chroma)
    return levels


def cases(first, second):
    """Sizes, and the colorimetry of either side. The sitings differ, or chroma would stay put."""
    even = "yuyv" in (first, second)
    for width, height, given, wanted in [
        (75, 7, ("bt601", "limited", None), ("bt601", "full", "left")),
        (70, 6, ("bt709", "full", "center"), ("bt2020", "limited", "top_left")),
        (5, 5, ("bt2020", "limited", "top_left"), ("bt709", "limited", "center")),
        (1, 1, ("bt709", "limited", "left"), ("bt601", "full", None)),
    ]:
        colors = [dict(zip(("encoding", "range", "siting"), it)) for it in (given, wanted)]
        yield width + width % 2 * even, height, *(Colorimetry(**it) for it in colors)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_every_pair_of_formats_follows_the_standards(dtype, build, monkeypatch):
    monkeypatch.setattr(conversion, "_BAND_PIXELS", 100)
    for first, second in PAIRS:
        for width, height, given, wanted in cases(first, second):
            source = noise(width, height, first, given, dtype)
            made, white = source.convert(second, colorimetry=wanted), np.iinfo(dtype).max
            assert (made.format, made.width, made.height) == (second, width, height)
            for found, level in zip(channels(made), true_levels(true_rgb(source), made)):
                assert np.abs(found - level.clip(0, white)).max() < 0.65, (first, second, given)
            for alpha in channels(made)[3:]:
                assert (alpha == [*channels(source)[3:], white][0]).all()


def through_ffmpeg(image, format, colorimetry):
    """As planes. FFmpeg's own grey is always BT.601's luma, so this takes a frame's."""
    names = {"nv12": "yuv420p", "nv16": "yuv422p", "yuyv": "yuv422p", "grey": "yuv444p"}
    spaces = {"bt601": "ITU601", "bt709": "ITU709", "bt2020": "BT2020"}

    def planes(frame):
        rows = [np.frombuffer(it, "u1").reshape(-1, it.line_size) for it in frame.planes]
        views = [cells[: it.height, : it.width] for cells, it in zip(rows, frame.planes)]
        return [views[2], *views[:2]] if frame.format.name == "gbrp" else views

    def range_of(name):
        return "MPEG" if name in YCBCR and colorimetry.range == "limited" else "JPEG"

    frame = av.VideoFrame(image.width, image.height, names.get(image.format, "gbrp"))
    for plane, cells in zip(planes(frame), channels(image)):
        plane[...] = cells
    return planes(
        frame.reformat(
            format=names.get(format, "gbrp"),
            src_colorspace=spaces[colorimetry.encoding],
            dst_colorspace=spaces[colorimetry.encoding],
            src_color_range=range_of(image.format),
            dst_color_range=range_of(format),
            interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
            threads=1,  # a later test's forked child would wait for FFmpeg's own
        )
    )


@pytest.mark.parametrize("encoding", RED_AND_BLUE)
@pytest.mark.parametrize("range", ["limited", "full"])
def test_ffmpeg_agrees(encoding, range):
    colorimetry = Colorimetry(encoding=encoding, range=range, siting="center")
    y, x, channel = np.ogrid[:90, :130, :3]
    waves = 127.5 + 125 * np.sin(x / (23 + 9 * channel) + y * (channel - 1) / 31 + channel)
    photo = Tensor.image(130, 90, "rgb").copy_from(waves.astype("u1"))
    for format in YCBCR:
        frame = photo.convert(format, colorimetry=colorimetry)
        for source, other in [(photo, format), *((frame, it) for it in FORMATS)]:
            made = source.convert(other, colorimetry=colorimetry if other in YCBCR else None)
            for ours, theirs in zip(channels(made), through_ffmpeg(source, other, colorimetry)):
                assert np.abs(ours - theirs.astype(int)).max() <= 2, (source.format, other)


@pytest.mark.parametrize("siting", [None, "left", "center", "top_left"])
def test_chroma_that_stays_in_place_is_kept_exactly(siting):
    source = noise(10, 7, "yuyv", Colorimetry(siting=siting))
    assert same(source.convert("nv16").convert("yuyv"), source)
    odd = noise(9, 7, "nv12", Colorimetry(siting=siting))
    assert same(made := odd.convert("nv12"), odd) and not made.numpy()[:7, 9].any()


def test_grey_gets_no_tint_and_keeps_black_and_white():
    ramp = Tensor.image(256, 1, "grey").copy_from(np.arange(256, dtype="u1"))
    for encoding, range in itertools.product(RED_AND_BLUE, ("limited", "full")):
        frame = ramp.convert("nv16", colorimetry=Colorimetry(encoding=encoding, range=range))
        rgb = frame.convert("rgb").numpy()[0]
        assert (frame.numpy()[1] == 128).all() and (rgb == rgb[:, :1]).all()
        assert rgb[[0, -1], 0].tolist() == [0, 255]


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_floats_are_reordered(dtype):
    cells = np.random.default_rng(0).random((3, 4, 5)).astype(dtype)
    source = Tensor.image(5, 4, "planar_rgb", dtype).copy_from(cells)
    assert np.array_equal(source.convert("bgra"), np.dstack([*cells[::-1], np.ones((4, 5))]))
    with pytest.raises(TypeError, match="takes uint8 or uint16"):
        source.convert("grey")


def test_the_result_says_what_it_holds():
    camera = Colorimetry(space="bt709", encoding="bt709", range="limited", siting="left")
    rgb = noise(4, 4, "nv12", camera).convert("rgb")
    assert rgb.colorimetry == Colorimetry(space="bt709", encoding="bt709") and rgb.contiguous
    assert rgb.convert("yuyv").colorimetry == Colorimetry(**vars(HD) | {"space": "bt709"})
    plain, out = noise(4, 4, "bgra"), Tensor.image(4, 4, "nv12")
    assert plain.convert("rgb").colorimetry is None and plain.convert("nv12", out) is out
    assert out.colorimetry == Colorimetry(encoding="bt601", range="limited")
    out.colorimetry = HD
    assert same(plain.convert("nv12", out), plain.convert("nv12", colorimetry=HD))


def test_a_siting_travels_in_a_descriptor_of_version_2():
    for siting, version in (None, 1), ("left", 2):
        colorimetry = Colorimetry(siting=siting)
        frame = Tensor.image(4, 4, "nv12", memory="shared", colorimetry=colorimetry)
        text = frame.export()[0]
        assert json.loads(text)["version"] == version and ("siting" in text) == bool(siting)
        assert pickle.loads(pickle.dumps(frame)).colorimetry == colorimetry


def test_the_golden_descriptor_has_its_siting():
    buffer = Tensor.empty(384, "u1", "shared")
    frame = Tensor.from_descriptor((GOLDEN / "tensors/sited.json").read_text(), [buffer.fileno()])
    assert (frame.format, frame.pitch, frame.colorimetry.siting) == ("nv12", 64, "left")


def test_crops_convert_in_any_memory_and_nothing_around_them_changes(make):
    frame, canvas = noise(21, 11, "nv12", HD), noise(30, 12, "bgra")
    source = make.image(21, 11, "nv12").copy_from(frame.numpy())
    target = make.image(30, 12, "bgra").copy_from(canvas.numpy())
    source.colorimetry = HD
    source.crop(2, 4, 17, 7).convert("bgra", target.crop(3, 1, 17, 7))
    canvas.numpy()[1:8, 3:20] = frame.convert("bgra").numpy()[4:, 2:19]
    assert np.array_equal(memories.read(target), canvas)
    made = source.convert("planar_rgb")
    assert made.device == source.device and same(made, frame.convert("planar_rgb"))
    # Within one buffer, and overlapping.
    target.crop(0, 0, 20, 9).convert("bgra", target.crop(1, 2, 20, 9))
    canvas.numpy()[2:11, 1:21] = canvas.numpy()[:9, :20].copy()
    assert np.array_equal(memories.read(target), canvas)


def test_a_gpu_gives_the_same_bits(gpu, monkeypatch):
    sources = []
    for first, second, number, dtype in [
        *(("nv12", "bgra", it, "u1") for it in (0, 1, 2)),
        ("yuyv", "planar_rgb", 3, "u2"),
        ("bgra", "nv12", 1, "u1"),
        ("nv16", "yuyv", 2, "u2"),
        ("rgba", "grey", 0, "u1"),
        ("grey", "rgb", 2, "u1"),
    ]:
        width, height, given, wanted = list(cases(first, second))[number]
        source = noise(width, height, first, given, dtype)
        sources.append((source.copy(gpu), wanted, source.convert(second, colorimetry=wanted)))
    monkeypatch.delattr(conversion, "_on_cpu")
    for source, wanted, expected in sources:
        made = source.convert(expected.format, colorimetry=wanted)
        assert made.device == source.device and made.fence and same(made, expected)
    with pytest.raises(ValueError, match="on one device"):
        source.convert("rgb", expected)


def test_an_array_serves_as_out():
    frame, batch = noise(6, 4, "yuyv", HD), np.zeros((2, 3, 4, 6), "u1")
    assert frame.convert("planar_rgb", row := batch[1]) is row and not batch[0].any()
    assert np.array_equal(row, frame.convert("planar_rgb"))


def test_what_cannot_be_converted_rightly_is_refused():
    frame, quantized = noise(5, 4, "nv12", HD), noise(5, 4, "rgb")
    quantized.quantization = bp.Quantization(0.5)
    frozen = np.zeros((4, 5, 3), "u1")
    frozen.flags.writeable = False
    hdr, sdr = noise(2, 2, "rgb", Colorimetry(transfer="pq")), Colorimetry(transfer="srgb")
    for call, cause in [
        (lambda: noise(4, 4, "nv12").convert("rgb"), "no encoding or range"),
        (lambda: noise(4, 4, "yuyv", Colorimetry(encoding="bt709")).convert("rgb"), "no range"),
        (lambda: noise(4, 4, "nv12").convert("nv16", colorimetry=HD), "no encoding or range"),
        (lambda: hdr.convert("nv12", colorimetry=sdr), "transfer pq"),
        (lambda: frame.convert("yuyv"), "width cannot be 5"),
        (lambda: frame.convert("i420"), "format must be one of"),
        (lambda: frame.convert("rgba", Tensor.image(5, 4, "bgra")), "is bgra of 5 x 4"),
        (lambda: frame.convert("rgb", Tensor.image(4, 5, "rgb")), "is rgb of 4 x 5"),
        (lambda: frame.convert("rgb", np.zeros((4, 5, 3), "f4")), "hold uint8 too"),
        (lambda: frame.convert("rgb", frozen), "read-only"),
        (lambda: frame.convert("rgb", colorimetry="bt709"), "must be a Colorimetry"),
        (lambda: quantized.convert("grey"), "quantization"),
        (lambda: Tensor.image(2, 2, "rgb", "i4").convert("bgra"), "not int32"),
        (lambda: Tensor.empty((2, 2, 3), "u1").convert("bgra"), "set its format"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            call()


def test_a_slice_serves_as_out_if_it_has_the_channels():
    source, screen = noise(4, 6, "rgb"), Tensor.image(4, 6, "bgra")
    source.convert("bgra", screen[::-1])
    assert np.array_equal(screen.numpy()[::-1, :, 2::-1], source.numpy())
    with pytest.raises(ValueError, match="the channels bgra, and so no rgba"):
        source.convert("rgba", screen[::-1])
    with pytest.raises(ValueError, match="and so no yuyv"):
        source.convert("yuyv", Tensor.image(6, 6, "yuyv")[:, 1:5])
