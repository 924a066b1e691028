"""What boundpack.wire writes, other libraries read; and it reads theirs, within limits."""

import base64
import io
import json
import os
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import boundpack as bp
from boundpack import wire
from boundpack.wire import archive, deflate, engines

RANDOM = np.random.default_rng(0)
BIG = RANDOM.normal(size=(700, 500)).round(1)
ARRAYS = {
    "pieces": BIG,
    "zero-d": np.float32(3),
    "number": 7,
    "list": [[1.5, 2], [3, 4]],
    "empty": np.empty((0, 3), "i2"),
    "fortran": np.asfortranarray(BIG),
    "big-endian": BIG.astype(">f4"),
    "strided": BIG[::-1, ::2],
    "long rows": np.broadcast_to(BIG.ravel()[::2], (2, 2, BIG.size // 2)),
    "température 深さ/x": np.array(["é", "深さ"]),
    "times": np.arange(5).astype("M8[s]")[::2],
    "records": np.array([(1, 2.5)] * 3, np.dtype([("深", "u1"), ("b", "f8")], align=True))[::2],
    "no fields": np.empty(3, []),
    "noise": RANDOM.integers(0, 256, 1 << 20, np.uint8),
    "file": np.ones(3, bool),
    "": np.array(1j),
}


@pytest.fixture(params=["fast", "standard"])
def libraries(request, monkeypatch):
    if request.param == "standard":
        monkeypatch.setattr(engines, "zlib", zlib)
        monkeypatch.setattr(engines, "base64", base64)
    names = ("isal", "pybase64") if request.param == "fast" else ("zlib", "base64")
    assert wire.libraries() == dict(zip(("deflate", "base64"), names))


class Sink:
    """Cannot seek, and takes only a part of a long write, as a socket may."""

    def __init__(self):
        self.data = bytearray()

    def write(self, data):
        self.data += data[:100_000]
        return min(len(data), 100_000)


def streamed(arrays, **options):
    wire.save_npz(sink := Sink(), arrays, **options)
    return bytes(sink.data)


def stock_npz(save=np.savez_compressed, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def assert_holds(found, arrays):
    assert list(found) == list(arrays)
    for name, value in arrays.items():
        np.testing.assert_array_equal(found[name], np.asarray(value), strict=True)
    assert np.isfortran(found["fortran"])


@pytest.mark.parametrize("write", [wire.npz, streamed])
@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("zip64", [False, True])
def test_numpy_loads_an_npz(libraries, monkeypatch, write, compress, zip64):
    if zip64:
        monkeypatch.setattr(archive, "_WIDE_SIZE", 1000)
    data = write(ARRAYS, compress=compress, threads=3)
    assert type(data) is bytes and data == write(ARRAYS, compress=compress, threads=1)
    assert (b"PK\6\6" in data[-100:]) == zip64
    assert (len(data) < 6e6) == compress
    assert_holds(np.load(io.BytesIO(data)), ARRAYS)
    assert_holds(wire.read_npz(data), ARRAYS)


def test_an_npz_beyond_four_gigabytes_streams_in_little_memory(tmp_path):
    arrays = {"huge": np.broadcast_to(np.zeros(1 << 19, "u1"), (8200, 1 << 19)), "after": [1, 2]}
    tracemalloc.start()
    wire.save_npz(path := tmp_path / "huge.npz", arrays, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    with np.load(path) as found:
        assert found["after"].tolist() == [1, 2]
        assert found.zip.getinfo("huge.npy").file_size == 128 + (8200 << 19)
    with pytest.raises(bp.LimitError, match="max_bytes"):
        wire.read_npz(path.read_bytes())


def test_an_npz_may_have_no_arrays_or_more_than_a_plain_zip_counts():
    assert not np.load(io.BytesIO(wire.npz({}))).files and wire.read_npz(wire.npz({})) == {}
    data = wire.npz(dict.fromkeys(map(str, range(66_000)), np.empty(0)), compress=False)
    assert len(np.load(io.BytesIO(data))) == 66_000
    with pytest.raises(bp.LimitError, match=r"directory takes .* max_arrays is 1,024"):
        wire.read_npz(data)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.array([{}])}, "'a' has the dtype object"),
        ({"a": np.empty(1, [("x", "O")])}, "pickle"),
        ({"a": np.ma.masked_all(3)}, "keeps no mask"),
        ({1: BIG}, "name must be a string"),
        ({"a\0b": BIG}, "cannot hold the name"),
        ({"\ud800": BIG}, "cannot hold the name"),
        ([BIG], "must map names"),
    ],
)
def test_what_an_npz_cannot_hold_is_refused_and_the_old_file_stays(tmp_path, arrays, message):
    (path := tmp_path / "old.npz").write_bytes(b"old")
    with pytest.raises((TypeError, ValueError), match=message):
        wire.save_npz(path, arrays)
    assert path.read_bytes() == b"old" and os.listdir(tmp_path) == ["old.npz"]


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpy_s_archives_are_read(libraries, save):
    arrays = {name: it for name, it in ARRAYS.items() if name != "file"}
    found = wire.read_npz(data := bytearray(stock_npz(save, **arrays)))
    data[:] = bytes(len(data))
    assert_holds(found, arrays)
    assert found["pieces"].flags.writeable


def zipped(member, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as made:
        made.writestr("a.npy", member)
    return file.getvalue()


def npy(descr="'<f8'", shape="(1,)", cells=bytes(8)):
    text = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text + cells


def test_an_archive_from_python_2_or_with_folders_is_read():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as made:
        made.mkdir("d")
        made.writestr("d/a.npy", npy("[('1L,', '<f8')]", "(1L,)"))
    assert wire.read_npz(file.getvalue())["d/a"]["1L,"].tolist() == [0]


def understated():
    data = bytearray(zipped(npy() + bytes(50 << 20)))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, len(npy()))
    return data


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: wire.npz({"a": np.zeros(5 << 20)}), bp.LimitError, "41,943,168 bytes, and max_b"),
        (lambda: wire.npz(dict.fromkeys("abcd", 0)), bp.LimitError, "4 arrays"),
        (understated, bp.CorruptStreamError, "damaged"),
        (lambda: zipped(npy(shape="(99999999999,)")), bp.CorruptStreamError, "size that its"),
        (lambda: zipped(npy(shape="(-1,-1)")), bp.CorruptStreamError, "damaged header"),
        (lambda: zipped(npy(shape="(" * 900)), bp.CorruptStreamError, "damaged header"),
        (lambda: zipped(npy(shape=f"(0,{2**70})", cells=b"")), bp.CorruptStreamError, "shape"),
        (lambda: zipped(npy(descr="'|O'")), bp.UnsupportedStreamError, "pickled"),
        (lambda: zipped(npy(), zipfile.ZIP_BZIP2), bp.UnsupportedStreamError, "without deflate"),
        (lambda: zipped(npy("'|V0'", f"({10**15},)", b"")), bp.LimitError, "hold nothing"),
        (lambda: zipped(b"plain words"), bp.CorruptStreamError, "not an npy file"),
        (lambda: b"", bp.CorruptStreamError, "not an npz"),
    ],
)
def test_a_bad_npz_is_refused_without_inflating_it(libraries, make, error, message):
    data = make()
    tracemalloc.start()
    with pytest.raises(error, match=message):
        wire.read_npz(data, max_bytes=1 << 20, max_arrays=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def damaged(data):
    yield from (data[:size] for size in range(len(data)))
    for at in range(8 * len(data)):
        yield data[: at // 8] + bytes([data[at // 8] ^ 1 << at % 8]) + data[at // 8 + 1 :]


@pytest.mark.parametrize("compress", [True, False])
def test_damage_to_an_npz_raises_or_changes_nothing(libraries, compress):
    arrays = {"a": np.arange(40), "b": np.ones(3)}
    for data in damaged(wire.npz(arrays, compress=compress)):
        try:
            found = wire.read_npz(data, threads=1)
        except bp.Error:
            continue
        np.testing.assert_equal(found, arrays)


@given(st.binary(max_size=300), st.binary(max_size=300), st.integers(1, 999))
def test_checksums_of_pieces_join(first, second, times):
    second *= times
    for check, join in (zlib.crc32, deflate.joined_crc), (zlib.adler32, deflate.joined_adler):
        assert join(check(first), check(second), len(second)) == check(first + second)


def picture(shape, dtype="u1"):
    """Stripes that suit different filters."""
    steps = RANDOM.integers(-2, 3, shape)
    kinds = steps.cumsum(0), steps.cumsum(1), steps.cumsum(0).cumsum(1), steps * 4
    stripes = (np.arange(shape[0]) // 5 % 4).reshape(-1, *[1] * (len(shape) - 1))
    return (np.choose(stripes, kinds) + 999).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2"])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (40, 7), (900, 601)])
def test_libpng_reads_a_png(build, size, channels, dtype):
    pixels = picture(size + channels, dtype)[:, ::-1]
    data = wire.png(pixels, threads=3)
    assert data == wire.png(pixels, threads=1)
    assert np.array_equal(imagecodecs.png_decode(data), pixels)
    assert np.array_equal(wire.read_image(data, rgb=False), pixels)


def test_pillow_reads_a_png_and_its_text(libraries):
    pixels, text = picture((900, 601, 3)), {"Title": 'a "深さ"\n</b>', "x y": ""}
    image = Image.open(io.BytesIO(wire.png(Image.fromarray(pixels), text=text)))
    assert np.array_equal(image, pixels) and image.text == text


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (BIG, {}, "uint8 or uint16, not float64"),
        (np.zeros((3, 9, 9), "u1"), {}, r"not \(3, 9, 9\)"),
        (np.zeros((0, 9), "u1"), {}, r"not \(0, 9\)"),
        (Image.new("P", (2, 2)), {}, "mode P"),
        (np.zeros((2, 2), "u1"), {"text": {"a\0": ""}}, "keyword"),
        (np.zeros((2, 2), "u1"), {"text": {"a": "\0"}}, "null"),
    ],
)
def test_what_a_png_cannot_hold_is_refused(image, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wire.png(image, **options)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("kind", ["NONE", "SUB", "UP", "AVG", "PAETH"])
def test_every_filter_of_libpng_is_undone(build, kind, channels, dtype):
    for size in (5, 1), (4, 3), (150, 301):
        # Few values, so that Paeth's ties occur.
        pixels = RANDOM.choice([0, 1, 2, 3, 128, 254, 255, 65535], size + channels).astype(dtype)
        data = imagecodecs.png_encode(pixels, filter=imagecodecs.PNG.FILTER[kind], level=1)
        assert np.array_equal(wire.read_image(data, rgb=False), pixels)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [(it, "PNG") for it in ("1", "L", "LA", "P", "RGB", "RGBA")]
    + [("RGB", it) for it in ("JPEG", "WEBP", "BMP", "TIFF", "PPM")]
    + [("CMYK", "JPEG"), ("P", "GIF")],
)
def test_any_ordinary_image_becomes_rgb(libraries, mode, kind):
    data = saved(Image.fromarray(picture((40, 50, 3))).convert(mode), kind)
    expected = np.array(Image.open(io.BytesIO(data)).convert("RGB"))
    np.testing.assert_array_equal(found := wire.read_image(data), expected, strict=True)
    assert found.flags.carray


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
def test_an_image_is_turned_upright(kind):
    (exif := Image.Exif())[0x112] = 6
    pixels = np.kron([[0, 200, 90]], np.ones((8, 8))).astype("u1")
    found = wire.read_image(saved(Image.fromarray(pixels), kind, exif=exif), rgb=False)
    np.testing.assert_allclose(found, np.rot90(pixels, -1), atol=2)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_to_eight_and_not_clipped(kind):
    data = saved(Image.fromarray(np.array([[0, 300, 65535]], "u2")), kind)
    assert wire.read_image(data, rgb=True).tolist() == [[[0] * 3, [1] * 3, [255] * 3]]


@pytest.mark.parametrize("orientation", range(10))
def test_an_odd_tag_does_not_keep_a_photo_from_being_turned(orientation):
    def photo(*tags):
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(tags) + bytes(4)
        return saved(
            Image.fromarray(np.arange(6, dtype="u1").reshape(2, 3) * 40), "JPEG", exif=exif
        )

    turn, odd = (
        struct.pack("<HHII", 274, 3, 1, orientation),
        struct.pack("<HHI4s", 282, 2, 3, b"72"),
    )
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(photo(turn))))
    assert np.array_equal(wire.read_image(photo(turn, odd), rgb=False), expected)


def test_xmp_costs_no_bits_and_may_turn_a_png():
    pixels, key = picture((4, 5, 3), "u2"), "XML:com.adobe.xmp"
    assert np.array_equal(wire.read_image(wire.png(pixels, text={key: "<x/>"}), rgb=False), pixels)
    turned = wire.png(pixels, text={key: '<x tiff:Orientation="6"/>'})
    assert np.array_equal(wire.read_image(turned), np.rot90(pixels, -1))


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        tiff(np.ones((3, 5, 6), "u2"), photometric="rgb", planarconfig="separate"),
        tiff(np.ones((5, 6), "u2"), photometric="miniswhite"),
        tiff(np.ones((5, 6), "u2"), bitspersample=12),
        tiff(np.ones((5, 6), "i4")),
        tiff(np.ones((5, 6), "f4")),
    ],
    ids=range(5),
)
def test_a_tiff_that_pillow_would_misread_is_refused(data):
    with pytest.raises(bp.UnsupportedStreamError, match="a TIFF must hold"):
        wire.read_image(data)


def crafted_png(width, height, rows, interlace=0):
    header = struct.pack(">2I5B", width, height, 8, 0, 0, 0, interlace)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
        for kind, body in [(b"IHDR", header), (b"IDAT", rows), (b"IEND", b"")]
    )


def test_an_interlaced_png_is_read():
    data = crafted_png(2, 2, zlib.compress(bytes([0, 1, 0, 2, 0, 3, 4])), interlace=1)
    assert wire.read_image(data, rgb=False).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (crafted_png(1 << 30, 1 << 30, b""), bp.LimitError, "max_pixels is 10,000"),
        (saved(Image.new("L", (200, 200)), "JPEG"), bp.LimitError, "40,000 pixels"),
        (tiff(np.ones((9, 9), "u1"), tile=(256, 256)), bp.LimitError, "a tile of the image"),
        (b"P5 99999 99999 255 ", bp.LimitError, "pixels"),
        (bytes(100_001), bp.LimitError, "max_bytes is 100,000"),
        (crafted_png(1, 1, zlib.compress(bytes(50 << 20))), bp.CorruptStreamError, "more rows"),
        (crafted_png(1, 2, zlib.compress(bytes(2))), bp.CorruptStreamError, "too few rows"),
        (crafted_png(1, 1, zlib.compress(b"\5\0")), bp.CorruptStreamError, "unknown filter"),
        (crafted_png(1, 1, zlib.compress(bytes(2))[:-1] + b"?"), bp.CorruptStreamError, "damaged"),
        (crafted_png(1, 1, zlib.compress(bytes(2))[:-4]), bp.CorruptStreamError, "cut short"),
        (crafted_png(0, 1, b""), bp.CorruptStreamError, "no pixels"),
        (saved(Image.new("L", (99, 99)), "JPEG")[:-40], bp.CorruptStreamError, "truncated"),
        (saved(Image.new("L", (9, 9)), "EPS"), bp.CorruptStreamError, "not an image in one of"),
        (b"", bp.CorruptStreamError, "not an image"),
        ("photo.png", TypeError, "must be bytes"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_image_is_refused(libraries, data, error, message):
    with pytest.raises(error, match=message):
        wire.read_image(data, max_pixels=10_000, max_bytes=100_000)


def test_any_damage_to_a_png_raises():
    for data in damaged(wire.png(picture((4, 5, 3)))):
        with pytest.raises(bp.Error):
            wire.read_image(data)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(st.characters()), VALUES, max_size=3))
def test_a_json_body_says_what_json_dumps_would(fields):
    expected = json.dumps(fields, default=lambda it: base64.b64encode(it).decode())
    assert json.loads(wire.json_body(fields)) == json.loads(expected)


@pytest.mark.parametrize("size", [(1 << 20) + it for it in range(3)])
def test_long_bytes_go_through_base64_and_back(libraries, size):
    data = RANDOM.bytes(size)
    fields = {"a": memoryview(data), '"': np.float16(0.5), "b": [np.eye(2, dtype=bool), data[:1]]}
    found = json.loads(wire.json_body(fields))
    assert found["a"] == base64.b64encode(data).decode() and wire.read_base64(found["a"]) == data
    assert found['"'] == 0.5 and found["b"][0] == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": [1, np.float32("nan")]}, r"fields\['a'\]\[1\], which is nan"),
        ({"a": {1: 2}}, "has the key 1"),
        ({"a": {1, 2}}, r"cannot hold fields\['a'\]"),
    ],
)
def test_what_json_cannot_hold_is_named(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wire.json_body(fields)


def test_base64_is_read_however_it_was_written(libraries):
    text = base64.b64encode(data := RANDOM.bytes(1000)).decode()
    for written in (
        text.encode(),
        text.rstrip("="),
        base64.encodebytes(data).replace(b"\n", b"\r\n"),
        base64.urlsafe_b64encode(data),
        f"data:image/png;base64,{text}",
    ):
        assert wire.read_base64(written, max_bytes=1000) == data
        with pytest.raises(bp.LimitError, match="holds 1,000 bytes, and max_bytes is 999"):
            wire.read_base64(written, max_bytes=999)
    with pytest.raises(bp.LimitError, match="at least"):
        wire.read_base64("!" * 10_000, max_bytes=1000)
    for wrong in "AAAAA", "AA!A", "AA==AAAA", "AAAé":
        with pytest.raises(bp.CorruptStreamError, match="not base64"):
            wire.read_base64(wrong)


def test_concurrent_calls_keep_their_own_results():
    def job(number):
        pixels = np.full((600, 500, 3), number, "u1")
        body = wire.json_body({"a": wire.npz({"x": pixels}, compress=False), "b": wire.png(pixels)})
        pixels[:] = 255
        return body

    with ThreadPoolExecutor(4) as pool:
        bodies = list(pool.map(job, range(12)))
    for number, body in enumerate(bodies):
        archive, image = map(wire.read_base64, json.loads(body).values())
        assert (wire.read_npz(archive)["x"] == number).all()
        assert (wire.read_image(image) == number).all()


def test_it_works_without_its_extra():
    script = """if True:
        import sys
        sys.modules.update(isal=None, pybase64=None, PIL=None)
        from boundpack import wire
        print(wire.libraries(), wire.read_image(wire.png(__import__("numpy").ones((1, 1), "u1"))))
        wire.read_image(b"GIF89a")
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "{'deflate': 'zlib', 'base64': 'base64'} [[[1 1 1]]]\n"
    assert "install boundpack[image]" in done.stderr
