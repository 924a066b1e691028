"""Pictures that come in, and go out, in a camera's or a display's pixel format."""

import numpy as np
import pytest
from support import GOLDEN

import boundpack as bp
from boundpack import depth, tiny, wire
from boundpack.tensor.images import FORMATS

HD = bp.Colorimetry(encoding="bt709", range="limited")
BLOB = (GOLDEN / "images/usual.bpi").read_bytes()
COLOR = 200, 60, 30


def frame(format, dtype="u1"):
    rgb = bp.Tensor.image(12, 9, "rgb", dtype)
    rgb[...] = np.array(COLOR, dtype) * (np.iinfo(dtype).max // 255)
    return rgb.convert(format, colorimetry=HD if "v" in format else None)


@pytest.mark.parametrize("format", ["nv12", "nv16", "yuyv", "bgra", "planar_rgb"])
def test_a_frame_is_taken_as_it_is(format):
    for image in frame(format), frame(format).crop(2, 2, 8, 5):
        pixels = wire.read_image(wire.png(image))
        assert pixels.shape == (image.height, image.width, 3) and np.abs(pixels - COLOR).max() <= 1
        assert np.array_equal(depth.fit(image, pixels.shape[:2], dtype="u1")[0][0], pixels)
    deep = wire.read_image(wire.png(frame(format, "u2")))
    assert np.abs(deep[..., :3] / 257 - COLOR).max() < 0.01


def test_a_frame_is_sent_in_packets():
    image = frame("nv12")
    assert tiny.encode(image) == tiny.encode(image.convert("rgb").numpy())


@pytest.mark.slow
def test_a_frame_is_fitted():
    pytest.importorskip("torch")
    image = frame("yuyv")
    assert bp.image.encode(image, steps=2) == bp.image.encode(image.convert("rgb").numpy(), steps=2)


def test_a_picture_decodes_to_bgra_and_to_planes(device):
    rgba = bp.image.decode(BLOB, mode="RGBA")
    for mode, wanted in ("BGRA", rgba[..., [2, 1, 0, 3]]), ("planar", np.moveaxis(rgba, 2, 0)[:3]):
        made = bp.image.decode(BLOB, mode=mode, device=device)
        assert isinstance(made, np.ndarray) == (device == "cpu") and np.array_equal(made, wanted)
        out = bp.Tensor.empty(wanted.shape, "u1", "heap" if device == "cpu" else device)
        assert bp.image.decode(BLOB, out, mode=mode) is out and np.array_equal(out, wanted)


@pytest.mark.parametrize("format", sorted({*FORMATS} - {"rgb", "rgba", "yuyv"}))
def test_a_picture_decodes_into_an_image_of_another_format(format):
    rgb = bp.Tensor.from_array(bp.image.decode(BLOB))
    rgb.format = "rgb"
    out = bp.Tensor.image(rgb.width, rgb.height, format, colorimetry=HD if "v" in format else None)
    wanted = rgb.convert(format, colorimetry=out.colorimetry)
    planes = zip(bp.image.decode(BLOB, out).planes, wanted.planes, strict=True)
    assert all(np.array_equal(*it) for it in planes)
    with pytest.raises(ValueError, match=f"out must be {format} of {rgb.width} x"):
        bp.image.decode(BLOB, out.crop(0, 0, 4, 4))
    with pytest.raises(ValueError, match="mode cannot be"):
        bp.image.decode(BLOB, out, mode="RGB" if format == "bgra" else "BGRA")
    out.colorimetry = bp.Colorimetry(space="display_p3")
    with pytest.raises(ValueError, match="not the picture's"):
        bp.image.decode(BLOB, out)


def test_a_crop_keeps_its_alpha_in_another_order(device):
    blob = (GOLDEN / "images/both.bpi").read_bytes()
    part = bp.image.decode(blob, mode="BGRA", crop=(3, 0, 20, 1), device=device)
    expected = bp.image.decode(blob)[:, 3:23, [2, 1, 0, 3]]
    assert np.array_equal(part if isinstance(part, np.ndarray) else part.numpy(), expected)


def test_a_slice_gets_the_channels_in_its_own_order(device):
    rgba = bp.image.decode(BLOB, mode="RGBA")
    height, width, _ = rgba.shape
    screen = bp.Tensor.image(
        width + 2, height, "bgra", memory="heap" if device == "cpu" else device
    )
    for window in np.s_[:, 2:], np.s_[::-1, :-2]:
        bp.image.decode(BLOB, screen[window])
        assert np.array_equal(screen.numpy()[window], rgba[..., [2, 1, 0, 3]])
    with pytest.raises(ValueError, match="a slice with the channels bgr,"):
        bp.image.decode(BLOB, screen[:, 2:, :3])
    screen.colorimetry = bp.Colorimetry(space="display_p3")
    with pytest.raises(ValueError, match="not the picture's"):
        bp.image.decode(BLOB, screen[:, 2:])


def test_an_array_in_another_order_may_have_any_strides():
    rgba = bp.image.decode(BLOB, mode="RGBA")
    bp.image.decode(BLOB, (out := np.zeros_like(rgba))[::-1, ::-1], mode="BGRA")
    assert np.array_equal(out, rgba[::-1, ::-1, [2, 1, 0, 3]])
    bp.image.decode(BLOB, np.moveaxis(out[..., :3], 2, 0), mode="planar")
    assert np.array_equal(out, rgba)


def test_only_a_named_mode_leaves_alpha_out():
    blob = (GOLDEN / "images/both.bpi").read_bytes()
    out = bp.Tensor.image(20, 1, "planar_rgb")
    with pytest.raises(ValueError, match="the picture has alpha, and out has no channel"):
        bp.image.decode(blob, out, crop=(3, 0, 20, 1))
    bp.image.decode(blob, out, mode="RGB", crop=(3, 0, 20, 1))
    assert np.array_equal(np.moveaxis(out.numpy(), 0, 2), bp.image.decode(blob)[:, 3:23, :3])


@pytest.mark.parametrize("take", [bp.image.encode, tiny.encode, lambda it: depth.fit(it, (9, 9))])
def test_a_frame_whose_alpha_is_only_padding_is_not_taken_for_blank(take):
    (screen := frame("bgra")).numpy()[..., 3] = 0
    with pytest.raises(ValueError, match="alpha is 0 everywhere"):
        take(screen)
