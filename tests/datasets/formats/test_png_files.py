"""PNG through `compress` and `decompress`, judged by libpng."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image
from support import max_error, smooth

import boundpack as bp

KINDS = [(0, 1, it) for it in (1, 2, 4, 8, 16)] + [(3, 1, it) for it in (1, 2, 4, 8)]
KINDS += [(color, count, it) for color, count in ((2, 3), (4, 2), (6, 4)) for it in (8, 16)]
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
TARGETS = ["m.bpk", "m.zarr", "m.nc", "m.h5"]


def write_png(samples, color, depth, interlaced=False, before=(), after=()):
    """No library writes every kind."""
    rows = []
    for top, left, down, across in [*ADAM7, (1, 0, 2, 1)] if interlaced else [(0, 0, 1, 1)]:
        for row in samples[top::down, left::across]:
            digits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            rows += [b"\0" + np.packbits(digits).tobytes()] * bool(row.size)
    header = struct.pack(">2I5B", *samples.shape[1::-1], depth, color, 0, 0, interlaced)
    data = zlib.compress(b"".join(rows))
    with open("in.png", "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for kind, body in [(b"IHDR", header), *before, (b"IDAT", data), *after, (b"IEND", b"")]:
            file.write(len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4))


def pixels(name):
    return imagecodecs.png_decode(Path(name).read_bytes())


def other_chunks(name):
    data, at, found = Path(name).read_bytes(), 8, []
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        found += [(kind, data[at + 8 : at + 8 + size])] * (kind not in (b"IHDR", b"IDAT"))
        at += size + 12
    return found


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS * 2)))
def test_every_kind_comes_back(run, seed, kind):
    (color, count, depth), random = kind, np.random.default_rng(seed)
    samples = random.integers(1 << depth, size=(*random.integers(1, 40, 2), count))
    before = [(b"gAMA", (45455).to_bytes(4)), (b"pHYs", struct.pack(">IIB", 7, 9, 1))]
    if color == 3:
        before += [(b"PLTE", random.bytes(3 << depth)), (b"tRNS", random.bytes(2))]
    elif count % 2 and seed % 2:
        before.append((b"tRNS", samples[0, 0].astype(">u2").tobytes()))
    write_png(samples, color, depth, seed >= len(KINDS), before, [(b"tEXt", b"Author\0Ren\xe9")])
    for target, bound in ((TARGETS[seed % 4], 0), (TARGETS[seed // 2 % 4], 3 * (depth >= 8))):
        run(f"compress in.png {target} -f" + f" --abs-error {bound}" * bool(bound))
        run(f"compare in.png {target}")
        run(f"decompress {target} out.png -f")
        if not bound:
            run("compare in.png out.png")
        x, y = pixels("in.png"), pixels("out.png")
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        assert max_error(x, y) <= bound * (color != 3)
        if x.ndim == 3 and x.shape[2] % 2 == 0:
            assert np.array_equal(x[..., -1], y[..., -1])
        chunks = other_chunks("out.png")
        if bound and chunks[0][1].startswith(b"boundpack_error"):
            del chunks[0]
        assert chunks == other_chunks("in.png")


@pytest.mark.parametrize("target", TARGETS[:2])
def test_alpha_is_exact_and_outside_the_range(run, target):
    x = (smooth((50, 60, 4), noise=0.02, offset=5) * 100).astype("u2")
    x[..., 3] *= 90
    Path("in.png").write_bytes(imagecodecs.png_encode(x))
    run(f"compress in.png {target} --range-error 0.02")
    for name, read in (("out.png", pixels), ("out.tif", tifffile.imread), ("out.npy", np.load)):
        run(f"decompress {target} {name}")
        y = read(name)
        assert np.array_equal(x[..., 3], y[..., 3])
        assert 0 < max_error(x, y) <= 0.02 * np.ptp(x[..., :3])
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].photometric, file.pages[0].extrasamples) == (2, (2,))
    run("compress in.png exact.bpk")
    assert np.array_equal(bp.decompress("exact.bpk"), x)


def test_rows_go_on_across_bands(run, monkeypatch):
    monkeypatch.setattr("boundpack.datasets.formats.png._BAND", 500)
    x = (smooth((50, 30, 3), noise=0.1, offset=5) * 5000).astype("u2")
    Path("in.png").write_bytes(imagecodecs.png_encode(x))
    run("compress in.png m.bpk")
    run("decompress m.bpk out.png")
    assert np.array_equal(bp.decompress("m.bpk"), x) and np.array_equal(pixels("out.png"), x)


def test_frames_and_palettes_come_back(run):
    frames = [Image.fromarray(it) for it in np.arange(240, dtype="u1").reshape(3, 8, 10)]
    frames[0].save("in.png", save_all=True, append_images=frames[1:])
    run("compress in.png m.zarr")
    run("decompress m.zarr out.png")
    with Image.open("out.png") as back:
        back.seek(2)
        assert np.array_equal(back, frames[2])

    frames[0].putpalette(bytes(range(240)))
    frames[0].save("in.png")
    for line in ("in.png a.bpk", "a.bpk a.tif", "a.tif b.bpk", "b.bpk b.png"):
        run(f"{'de' * line.split()[0].endswith('bpk')}compress {line}")
    assert np.array_equal(pixels("b.png"), pixels("in.png"))


def test_other_arrays_as_png(run):
    x = np.array([[1, -1, -56], [7, 100, 3]], "i1")
    marks = {"_Unsigned": "true", "_FillValue": np.int8(-1), "missing_value": np.int8(7)}
    variables = {"a": x, "packed": x, "floats": x / 2}
    dataset = xr.Dataset({name: (("y", "x"), it) for name, it in variables.items()})
    dataset.a.attrs, dataset.packed.attrs = marks, {"_Unsigned": "true", "scale_factor": 2.0}
    dataset.to_netcdf("in.nc")
    run("decompress in.nc a.png -v a")
    grey, alpha = np.moveaxis(pixels("a.png"), -1, 0)
    assert grey[alpha > 0].tolist() == [1, 200, 100, 3]
    assert "no scale" in run("decompress in.nc b.png -v packed", fails=True)
    assert "not float64" in run("decompress in.nc b.png -v floats", fails=True)


def test_masked_cells_become_transparent(run):
    x = np.ma.masked_less(np.arange(12, dtype="u2").reshape(3, 4), 5)
    bp.save("x.bpk", x)
    assert "warning" not in run("decompress x.bpk x.png")
    assert np.array_equal(pixels("x.png")[..., 1] == 0, x.mask)


@pytest.mark.parametrize("keep", [20, 45, -20, -1])
def test_a_cut_png_is_refused(run, keep):
    write_png(np.ones((9, 9, 1), int), 0, 16)
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:keep])
    assert "cut short" in run("compress cut.png m.bpk", fails=True)


def test_what_lies_after_or_beside_a_png_is_not_dropped(run):
    Image.new("RGBA", (5, 4)).save("in.png")
    with open("in.png", "ab") as file:
        file.write(b"more")
    Path("in.pgw").write_text("1\n0\n0\n-1\n10\n50\n")
    said = run("compress in.png m.zarr", fails=True)
    assert "trailing_bytes" in said and "4 bytes" in said and "in.pgw" in said
    run("compress in.png m.zarr --exclude trailing_bytes --exclude in.pgw")
    for name in ("out.png", "out.tif"):
        assert run(f"decompress m.zarr {name}").endswith(", uint8, shape (4, 5, 4)\n")


@pytest.mark.parametrize(
    ("photometric", "shape"), [("miniswhite", (6, 5)), ("separated", (6, 5, 4))]
)
def test_other_colours_are_not_taken_for_a_png_s(run, photometric, shape):
    tifffile.imwrite("in.tif", np.ones(shape, "u1"), photometric=photometric)
    run("compress in.tif m.zarr")
    assert "colours" in run("decompress m.zarr out.png", fails=True)


def test_transparent_colours_do_not_become_opaque(run):
    Image.new("L", (5, 4)).convert("P").save("in.png", transparency=b"\x80\x40")
    run("compress in.png m.zarr")
    assert "transparent" in run("decompress m.zarr out.tif", fails=True)
