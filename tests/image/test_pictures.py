"""No picture loses its alpha, low bytes or colour space, nor a tensor its meaning, on any way in.

Files are written by other libraries or by hand, and colours are judged by Little CMS or by the
standards' own numbers.
"""

import io
import pickle
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from support import GOLDEN

import boundpack as bp
import boundpack.pillow
from boundpack import depth, tiny, wire
from boundpack.tensor.tensor import form_of
from boundpack.wire.photos import channels_of, pixels_of
from reference import image as reference

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(40, 216, (6, 8, 3), np.uint8)
DEEP = RANDOM.integers(0, 1 << 16, (6, 8, 4), np.uint16)
P3 = 0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
# From linear light in each to that of sRGB.
FROM_P3 = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
FROM_ADOBE = [[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]]
FROM_2020 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
ADOBE = imagecodecs.cms_profile("adobergb")
LINEAR_GREY = imagecodecs.cms_profile("gray", gamma=1.0)


def srgb_light(x):
    return np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)


def video_light(x):
    return np.where(x < 0.081, x / 4.5, ((x + 0.099) / 1.099) ** (1 / 0.45))


def seen(pixels, curve=srgb_light, matrix=None):
    """The same colours in sRGB."""
    light = curve(pixels / (white := np.iinfo(pixels.dtype).max))
    light = np.clip(light if matrix is None else light @ np.transpose(matrix), 0, 1)
    return white * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def shown(image):
    """What a viewer makes of a Pillow image."""
    if not (profile := image.info.get("icc_profile")):
        return np.asarray(image.convert("RGB"))
    srgb = ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))


def near(found, expected, levels=1.5):
    np.testing.assert_allclose(found, expected, atol=levels, rtol=0)


def chunk(kind, body):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def png(pixels, **chunks):
    data = imagecodecs.png_encode(np.ascontiguousarray(pixels))
    return data[:33] + b"".join(chunk(k.encode(), v) for k, v in chunks.items()) + data[33:]


def packed(profile):
    return b"name\0\0" + zlib.compress(profile)


def hundred_thousandths(*numbers):
    return np.rint(np.multiply(numbers, 1e5)).astype(">u4").tobytes()


def saved(image, kind, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, photometric="rgb", **options)
    return file.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def bmp_with(profile):
    data = saved(RGB, "BMP")
    rest = struct.pack("<16x4s52x2I4x", b"DEBM", len(data) + 84 - 14, len(profile))
    start = data[:10] + struct.pack("<2I", 138, 124) + data[18:54]
    return start + rest + data[54:] + profile


def jp2_with(profile):
    data, box = saved(RGB, "JPEG2000"), (11 + len(profile)).to_bytes(4) + b"colr\2\0\0" + profile
    outer, inner = (data.index(it) - 4 for it in (b"jp2h", b"colr"))
    size = int.from_bytes(data[outer : outer + 4]) + len(box) - 15
    return data[:outer] + size.to_bytes(4) + data[outer + 4 : inner] + box + data[inner + 15 :]


def camera_jpeg():
    exif = Image.Exif()
    exif[34665] = {40961: 0xFFFF, 40965: {1: "R03"}}
    return saved(RGB, "JPEG", exif=exif)


def adobe_light(x):
    return x ** (563 / 256)


RATIONALS = [it for x in P3 for it in (round(x * 10000), 10000)]
TAGGED = {
    "gAMA": (png(RGB, gAMA=hundred_thousandths(1)), lambda x: x, None),
    "tRNS": (png(RGB, gAMA=hundred_thousandths(1), tRNS=bytes(6)), lambda x: x, None),
    "cHRM": (png(RGB, cHRM=hundred_thousandths(*P3)), srgb_light, FROM_P3),
    "cICP": (png(RGB, cICP=bytes([12, 13, 0, 1]), iCCP=packed(ADOBE)), srgb_light, FROM_P3),
    "video": (png(RGB, cICP=bytes([9, 1, 0, 1])), video_light, FROM_2020),
    "narrow": (
        png(RGB, cICP=bytes([1, 13, 0, 0])),
        lambda x: srgb_light((255 * x - 16) / 219),
        None,
    ),
    "iCCP": (png(RGB, iCCP=packed(ADOBE), gAMA=hundred_thousandths(1)), adobe_light, FROM_ADOBE),
    "JPEG": (saved(RGB, "JPEG", icc_profile=ADOBE), adobe_light, FROM_ADOBE),
    "EXIF": (camera_jpeg(), adobe_light, FROM_ADOBE),
    "WEBP": (saved(RGB, "WEBP", icc_profile=ADOBE), adobe_light, FROM_ADOBE),
    "BMP": (bmp_with(ADOBE), adobe_light, FROM_ADOBE),
    "JPEG2000": (jp2_with(ADOBE), adobe_light, FROM_ADOBE),
    "TransferFunction": (
        tiff(RGB, extratags=[(301, 3, 256, [*range(0, 65536, 257)], True)]),
        lambda x: x,
        None,
    ),
    "TIFF": (tiff(RGB, extratags=[(319, 5, 6, RATIONALS[4:], True)]), srgb_light, FROM_P3),
    "AVIF": (imagecodecs.avif_encode(RGB, primaries=12, transfer=13), srgb_light, FROM_P3),
}


def fitted(photo, **options):
    return depth.fit(photo, (6, 8), dtype="uint8", **options)[0][0]


@pytest.mark.parametrize("name", TAGGED)
def test_a_colour_space_is_kept_or_converted(name):
    data, curve, matrix = TAGGED[name]
    expected = seen(np.asarray(opened(data)), curve, matrix)
    assert abs(expected - np.asarray(opened(data))).max() > 9
    pixels, profile = pixels_of(opened(data))
    assert np.array_equal(pixels, opened(data))
    near(shown(opened(saved(pixels, "PNG", icc_profile=profile))), expected, 2)
    near(shown(opened(wire.png(opened(data))))[..., :3], expected, 2)
    near(fitted(opened(data)), expected, 2)
    if name not in ("AVIF", "JPEG2000"):
        near(wire.read_image(data), expected, 2)
        assert np.array_equal(wire.read_image(data, rgb=False)[..., :3], opened(data))


@pytest.mark.parametrize(
    "chunks",
    [
        {"sRGB": b"\0", "gAMA": hundred_thousandths(1)},
        {"gAMA": hundred_thousandths(0.45455)},
        {"cHRM": hundred_thousandths(0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)},
        {"cICP": bytes([1, 13, 0, 1])},
    ],
)
def test_srgb_is_left_alone_however_it_is_named(chunks):
    assert pixels_of(opened(png(RGB, **chunks)))[1] is None
    for pixels in RGB, DEEP:
        assert np.array_equal(wire.read_image(png(pixels, **chunks)), pixels)
        data = png(pixels, iCCP=packed(imagecodecs.cms_profile("srgb")))
        assert np.array_equal(wire.read_image(data), pixels)


@pytest.mark.parametrize(
    "chunks", [{"gAMA": hundred_thousandths(1)}, {"iCCP": packed(LINEAR_GREY)}]
)
def test_grey_has_a_colour_space_too(chunks):
    expected = seen(RGB[..., [0] * 3], lambda x: x)
    near(wire.read_image(data := png(RGB[..., 0], **chunks)), expected)
    profile = pixels_of(opened(data))[1]
    assert profile[16:20] == b"GRAY"
    near(shown(opened(saved(RGB[..., 0], "PNG", icc_profile=profile))), expected)
    # Such as a depth map.
    with pytest.raises(ValueError, match="rgb=False"):
        wire.read_image(data := png(DEEP[..., 0], **chunks))
    assert np.array_equal(wire.read_image(data, rgb=False), DEEP[..., 0])


def test_deep_colour_is_converted_at_its_depth():
    pixels = DEEP // 4 + 24000
    found = wire.read_image(png(pixels, iCCP=packed(ADOBE)))
    near(found[..., :3], seen(pixels[..., :3], adobe_light, FROM_ADOBE), 30)
    assert found.dtype == np.uint16 and np.array_equal(found[..., 3], pixels[..., 3])


def test_cmyk_goes_through_its_profile():
    """Of a press that prints a middle grey wherever there is no black ink."""
    table = b"mft1" + struct.pack(">4x3Bx9i", 4, 3, 2, *np.eye(3, dtype=int).ravel() << 16)
    table += bytes(range(256)) * 4 + bytes([128, 128, 128, 0, 128, 128] * 8) + bytes(range(256)) * 3
    header = (144 + len(table)).to_bytes(4) + ADOBE[4:12] + b"prtrCMYKLab " + ADOBE[24:128]
    profile = header + struct.pack(">I4s2I", 1, b"A2B0", 144, len(table)) + table
    data = saved(Image.fromarray(RGB).convert("CMYK"), "TIFF", icc_profile=profile)
    for found in wire.read_image(data), fitted(opened(data)), pixels_of(opened(data))[0]:
        near(found, 119)
    assert pixels_of(opened(data))[1] is pixels_of(opened(data).convert("RGB"))[1] is None


def test_lab_is_converted():
    spaces = map(ImageCms.createProfile, ("sRGB", "LAB"))
    lab = ImageCms.profileToProfile(Image.fromarray(RGB), *spaces, outputMode="LAB")
    assert abs(wire.read_image(saved(lab, "TIFF")) - RGB.astype(int)).mean() < 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (png(RGB, cICP=bytes([9, 16, 0, 1])), "HDR"),
        (png(RGB, cICP=bytes([99, 13, 0, 1])), "primaries 99"),
        (png(RGB, cHRM=hundred_thousandths(*[0.3] * 8)), "span no colours"),
        (png(RGB, iCCP=packed(ADOBE[:200])), "profile cannot be used"),
        (saved(Image.new("CMYK", (2, 2)), "JPEG", icc_profile=ADOBE), "CMYK colour profile"),
        (tiff(np.dstack([RGB, RGB[..., 0]]), extrasamples=[0]), "4 channels"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_what_cannot_be_converted_is_refused(data, cause):
    with pytest.raises(bp.UnsupportedStreamError, match=cause):
        wire.read_image(data)
    with pytest.raises(ValueError, match=cause):
        tiny.encode(opened(data))


def interlaced(pixels):
    passes = (0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)
    parts = [pixels[y::down, x::across] for y, x, down, across in (*passes, (1, 0, 2, 1))]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for part in parts for row in part)
    data = png(pixels)
    header = chunk(b"IHDR", data[16:28] + b"\1")
    return data[:8] + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


TURNED = b"II*\0" + struct.pack("<IHHHIII", 8, 1, 274, 3, 1, 6, 0)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (png(DEEP[..., 0]), DEEP[..., 0]),
        *((write(DEEP[..., :n]), DEEP[..., :n]) for write in (png, interlaced) for n in (2, 3, 4)),
        (png(DEEP, eXIf=TURNED), np.rot90(DEEP, -1)),
        *(
            (tiff(DEEP[..., :n], byteorder=order, compression=how, rowsperstrip=2), DEEP[..., :n])
            for n in (3, 4)
            for order in "<>"
            for how in (None, "lzw")
        ),
        (tiff(DEEP, extratags=[(274, 3, 1, 6, True)], tile=(16, 16)), np.rot90(DEEP, -1)),
        (b"P6 8 6 65535 " + DEEP[..., :3].astype(">u2").tobytes(), DEEP[..., :3]),
        (b"P6 1 1 1023 \0\0\1\x55\3\xff", np.array([[[0, 21845, 65535]]], "u2")),
    ],
    ids=lambda it: "",
)
def test_all_sixteen_bits_are_read(data, expected):
    for rgb in None, False:
        np.testing.assert_array_equal(wire.read_image(data, rgb=rgb), expected, strict=True)
    assert wire.read_image(data, rgb=True).shape == (*expected.shape[:2], 3)
    with pytest.raises(ValueError, match="8 bits"):
        pixels_of(opened(data))


@pytest.mark.parametrize("data", [b"P3 1 1 999 1 2 3 ", tiff(DEEP, extrasamples=[1])], ids=range(2))
def test_bits_that_cannot_be_read_are_refused(data):
    with pytest.raises(ValueError, match="more than 8 bits"):
        wire.read_image(data)


def test_pillow_s_own_loading_hides_nothing():
    deep = imagecodecs.avif_encode(RGB.astype("u2") << 2, bitspersample=10)
    for data in png(DEEP[..., :3]), deep:
        with pytest.raises(ValueError, match="8 bits"):
            opened(data).save(io.BytesIO(), "BPI", steps=1)
        with pytest.raises(ValueError, match="8 bits"):
            wire.png(opened(data))
    (image := opened(TAGGED["cICP"][0])).load()
    assert pixels_of(image)[1] == pixels_of(opened(TAGGED["cICP"][0]))[1] != ADOBE


def packed_grey(bits, row, key):
    header = chunk(b"IHDR", struct.pack(">2I5B", 8 // bits, 1, bits, 0, 0, 0, 0))
    rest = chunk(b"tRNS", key.to_bytes(2)) + chunk(b"IDAT", zlib.compress(bytes([0, row])))
    return b"\x89PNG\r\n\x1a\n" + header + rest + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    "data",
    [
        png(np.dstack([RGB, RGB[..., 0]])),
        png(RGB[..., :2]),
        *(png(it, tRNS=it[0, 0].astype(">u2").tobytes()) for it in (RGB, DEEP[..., :3])),
        *(png(it, tRNS=int(it[0, 0]).to_bytes(2)) for it in (RGB[..., 0], DEEP[..., 0])),
        *(packed_grey(bits, 0b00010001, 1) for bits in (1, 2, 4)),
        saved(Image.fromarray(RGB).quantize(4), "PNG", transparency=bytes([0, 99, 255, 255])),
    ],
    ids=lambda it: "",
)
def test_alpha_is_kept_as_libpng_sees_it_or_refused(data):
    expected = imagecodecs.png_decode(data)
    assert expected.shape[2] in (2, 4)
    np.testing.assert_array_equal(wire.read_image(data), expected, strict=True)
    with pytest.raises(ValueError, match=r"alpha|8 bits"):
        pixels_of(opened(data))
    if expected.itemsize == 1:
        np.testing.assert_array_equal(
            np.dstack(channels_of(opened(data))[:2]), expected, strict=True
        )


def test_png_keeps_a_transparent_colour():
    data = png(RGB, tRNS=RGB[0, 0].astype(">u2").tobytes())
    assert np.array_equal(opened(wire.png(opened(data))), imagecodecs.png_decode(data))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("pixels", [DEEP, (DEEP >> 8).astype("u1")], ids=["16", "8"])
def test_any_upload_reaches_a_model(pixels, channels):
    photo = wire.read_image(png(pixels[..., :channels]))
    levels = pixels[..., :channels] / (white := np.iinfo(pixels.dtype).max)
    if channels % 2 == 0:
        levels = levels[..., :-1] * levels[..., -1:] + 0.2 * (1 - levels[..., -1:])
    expected = np.pad(levels * np.ones(3), [(1, 1), (0, 0), (0, 0)], constant_values=0.2)
    near(np.moveaxis(depth.fit(photo, (8, 8), fill=51)[0][0], 0, 2), expected, 0.6 / white)
    small, _ = depth.fit(photo, (3, 4), fill=51, dtype="float16")
    near(np.moveaxis(small, 1, 3) * 255, depth.fit(photo, (3, 4), fill=51, dtype="u1")[0], 2)


def tensor(format, pixels, **options):
    made = bp.Tensor.image(8, 6, format, pixels.dtype, **options)
    made[...] = pixels
    return made


@pytest.fixture(scope="module")
def bundle():
    with tiny.Bundle(threads=1) as made:
        yield made


@pytest.mark.parametrize(
    ("format", "cells"),
    [
        ("rgb", RGB),
        ("bgra", np.dstack([RGB[..., ::-1], np.full((6, 8), 255, "u1")])),
        ("planar_rgb", np.moveaxis(RGB, 2, 0)),
    ],
)
def test_a_tensor_s_format_and_colorimetry_are_honoured(format, cells):
    image = tensor(format, cells)
    assert np.array_equal(opened(wire.png(image)).convert("RGB"), RGB)
    assert np.array_equal(fitted(image), RGB) and np.array_equal(pixels_of(image)[0], RGB)
    image.colorimetry = bp.Colorimetry(space="display_p3")
    near(fitted(image), seen(RGB, matrix=FROM_P3))
    near(shown(opened(wire.png(image))), seen(RGB, matrix=FROM_P3))


def test_a_slice_of_an_image_keeps_its_channels_and_colours():
    opaque = np.dstack([RGB, np.full((6, 8), 255, "u1")])
    image, p3 = tensor("bgra", opaque[..., [2, 1, 0, 3]]), bp.Colorimetry(space="display_p3")
    planar = tensor("planar_rgb", np.moveaxis(RGB, 2, 0))
    image.colorimetry = planar.colorimetry = p3
    for view, expected in [
        (image[::-1], RGB[::-1]),
        (image[1:][:, ::2].copy(), RGB[1:, ::2]),
        (pickle.loads(pickle.dumps(image[2:])), RGB[2:]),
        (image[..., :3], RGB),
        (image[..., 2::-1], RGB),
        (image.planes[0], RGB),
        (planar[:, :, :4], RGB[:, :4]),
    ]:
        pixels, profile = pixels_of(view)
        assert np.array_equal(pixels, expected) and profile == pixels_of(image)[1] is not None
    assert np.array_equal(opened(wire.png(image[..., 0])), RGB[..., 2])
    for view, cause in [
        (bp.Tensor.image(8, 6, "yuyv")[2:], "yuyv"),
        (bp.Tensor.image(8, 6, "nv12")[:], "nv12"),
        (image[..., 1:], "channels gra"),
    ]:
        with pytest.raises(ValueError, match=cause):
            wire.png(view)
    target = bp.Tensor.image(8, 6, "rgba", colorimetry=p3)
    with pytest.raises(TypeError, match="bgra"):
        target[2:] = image[2:]
    target[..., :3] = image[..., 2::-1]
    assert np.array_equal(target.numpy()[..., :3], RGB)


def test_a_png_is_found_again_after_its_caller_has_closed_it(tmp_path):
    (path := tmp_path / "x.png").write_bytes(png(DEEP[..., :3]))
    with path.open("rb") as file:
        (image := Image.open(file)).load()
    with pytest.raises(ValueError, match="8 bits"):
        pixels_of(image)


def test_a_packet_photo_is_sent_in_srgb(bundle):
    cells = np.broadcast_to(np.array([128, 50, 10, 255], "u1"), (6, 8, 4))
    image = tensor("bgra", cells, colorimetry=bp.Colorimetry(transfer="linear"))
    found = bundle.decode(bundle.encode(image)).mean(axis=(0, 1))
    near(found, seen(cells[0, 0, 2::-1], lambda x: x), 8)


def undescribable():
    quantized = tensor("rgb", RGB)
    quantized.quantization = bp.Quantization(0.5, 9)
    mask = form_of(bp.Tensor.from_array(RGB > 99))  # as a GPU decodes one
    return [
        (quantized, "quantization"),
        (masked := np.ma.masked_greater(RGB, 99), "mask"),
        (list(masked), "mask"),
        (bp.open(bp.compress(masked)), "mask"),
        (bp.Tensor(form_of(tensor("rgb", RGB))._replace(mask=mask)), "mask"),
        (tensor("rgb", RGB, colorimetry=bp.Colorimetry(transfer="hlg")), "hlg"),
        *((bp.Tensor.image(8, 6, it), it) for it in ("nv12", "nv16", "yuyv")),
    ]


@pytest.mark.parametrize("take", [bp.image.encode, tiny.encode, wire.png, fitted])
def test_what_a_tensor_says_and_a_picture_cannot_is_refused(take):
    for image, cause in undescribable():
        with pytest.raises(ValueError, match=cause):
            take(image)


def golden_with(profile):
    stream = reference.parse((GOLDEN / "images/usual.bpi").read_bytes())
    return stream._replace(profile=zlib.compress(profile) if profile else b"").to_bytes()


def test_out_may_not_misdescribe_a_decoded_picture():
    found = bp.image.info(blob := golden_with(None))
    out = bp.Tensor.image(found.width, found.height, "rgb", colorimetry=bp.Colorimetry())
    assert np.array_equal(bp.image.decode(blob, out), bp.image.decode(blob))
    with pytest.raises(ValueError, match="colorimetry"):
        bp.image.decode(golden_with(ADOBE), out)
    with pytest.raises(ValueError, match="mask"):
        bp.image.decode(blob, np.ma.masked_all(out.shape, "u1"))
    out.quantization = bp.Quantization(2)
    with pytest.raises(ValueError, match="quantization"):
        bp.image.decode(blob, out)


@pytest.mark.parametrize("name", ["y.png", "y.tif", "y.bmp", "y.ppm"])
def test_a_format_without_profiles_gets_srgb(run, name):
    Path("x.bpi").write_bytes(blob := golden_with(ADOBE))
    run(f"image decode x.bpi {name}")
    expected = shown(opened(saved(bp.image.decode(blob), "PNG", icc_profile=ADOBE)))
    assert np.array_equal(shown(opened(Path(name).read_bytes())), expected)


def test_the_command_adds_no_error_to_a_decoded_picture(run):
    Path("x.bpi").write_bytes(blob := golden_with(None))
    for suffix in ["png", "tif", "webp", "jp2", "bmp", "dib", "ppm", "tga", "sgi"]:
        run(f"image decode x.bpi y.{suffix}")
        with Image.open(f"y.{suffix}") as image:
            assert np.array_equal(image, bp.image.decode(blob))
    for suffix in ["jpg", "avif", "gif", "ico", "pdf"]:
        assert "bound" in run(f"image decode x.bpi y.{suffix}", fails=True)
        assert not Path(f"y.{suffix}").exists()


def test_a_packet_photo_is_written_as_closely_as_its_format_can(run, bundle):
    Path("x.bpt").write_bytes(blob := bundle.encode(RGB))
    for name, levels in ("y.webp", 0), ("y.jpg", 4):
        run(f"tiny decode x.bpt {name}")
        found = np.asarray(opened(Path(name).read_bytes()), int)
        assert abs(found - bundle.decode(blob)).max() <= levels


def test_the_command_keeps_a_tag_as_a_profile(run):
    pytest.importorskip("torch")
    Path("x.png").write_bytes(TAGGED["cICP"][0])
    run("image encode x.png x.bpi --steps 1")
    run("image decode x.bpi y.png")
    expected = seen(bp.image.decode("x.bpi"), matrix=FROM_P3)
    near(shown(opened(Path("y.png").read_bytes())), expected)


@pytest.mark.parametrize(
    ("command", "other"),
    [
        ("image encode x.png out", "out"),
        ("image decode x.bpi out.png", "out.png"),
        ("tiny encode x.png out", "out"),
        ("tiny encode x.png out --packets files", "out/00.packet"),
        ("tiny encode x.png out --packets files --force", "out/notes"),
        ("tiny decode x.bpt out.png", "out.png"),
    ],
)
def test_an_output_that_appears_during_the_work_is_kept(run, monkeypatch, command, other):
    def work(*arguments, **options):
        Path(other).parent.mkdir(exist_ok=True)
        Path(other).write_text("another job's")
        return RGB if "decode" in command else golden_with(None)[:150]

    Path("x.png").write_bytes(png(RGB))
    Path("x.bpi").write_bytes(golden_with(None))
    Path("x.bpt").write_bytes((GOLDEN / "tiny/157.bpt").read_bytes())
    codec, action = command.split()[:2]
    monkeypatch.setattr(getattr(bp, codec), action, work)
    assert "out" in run(f"{command} -q", fails=True)
    assert Path(other).read_text() == "another job's"


def test_a_flag_is_a_bool(tmp_path):
    for call in (
        lambda: wire.read_image(png(RGB), rgb="no"),
        lambda: tiny.to_packets(b"x", parity="no"),
        lambda: tiny.fetch(source=tmp_path, folder=tmp_path, send_only="no"),
    ):
        with pytest.raises(TypeError, match="'no'"):
            call()
