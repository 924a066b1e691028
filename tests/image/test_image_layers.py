"""Decoding crops, alpha and the palette layer."""

import numpy as np
import pytest
from image_cases import CASES, LAYERED, made_up, stream_of, with_layers
from PIL import Image
from support import GOLDEN, same_bits

import boundpack as bp
import boundpack.pillow
from boundpack.image.stream import Alpha, AlphaKind
from boundpack.ir.kernel import KernelBuilder
from reference import image as reference

TILES = made_up(*CASES["tiles"])[0]  # 70 wide and 65 high, in tiles of 32 x 33
LAYERS, ALPHA, ENTRIES = with_layers(TILES, AlphaKind.ARRAY, 200)
OUTLINED = with_layers(TILES, AlphaKind.ENTRIES, 200)[0]
CROPS = [(0, 0, 70, 65), (31, 32, 2, 2), (69, 64, 1, 1), (33, 5, 37, 60), (3, 40, 20, 9)]


def cut(pixels, crop):
    x, y, width, height = crop
    return pixels[y : y + height, x : x + width]


@pytest.mark.parametrize("stream", [LAYERS, OUTLINED], ids=["array", "entries"])
def test_the_layers_lie_over_the_fit(stream):
    wanted = np.dstack([bp.image.decode(TILES.to_bytes()), ALPHA])
    wanted[ENTRIES > 0, :3] = LAYERS.palette.colors[ENTRIES[ENTRIES > 0] - 1]
    blob = stream.to_bytes()
    assert same_bits(bp.image.decode(blob), wanted)
    assert same_bits(reference.decode(blob), wanted)
    found = bp.image.info(blob)
    assert (
        0 < found.alpha_nbytes - sum(map(len, stream.alpha.pieces)) < 20
        and found.palette_nbytes > 600
    )
    assert found.model_nbytes == pytest.approx(bp.image.info(TILES.to_bytes()).model_nbytes, abs=4)


def test_alpha_is_left_out_only_when_asked(device):
    whole, out = bp.image.decode(blob := LAYERS.to_bytes()), np.empty((65, 70, 3), "u1")
    assert same_bits(np.asarray(bp.image.decode(blob, device=device, mode="RGB")), whole[..., :3])
    with pytest.raises(ValueError, match="the picture has alpha"):
        bp.image.decode(blob, out)
    planes = np.empty((4, 65, 70), "u1")
    bp.image.decode(blob, planes.transpose(1, 2, 0)[::-1])
    assert same_bits(planes.transpose(1, 2, 0)[::-1], whole)


@pytest.mark.parametrize("stream", [TILES, LAYERS, OUTLINED], ids=["plain", "array", "entries"])
def test_a_crop_is_that_of_the_whole(stream, device):
    whole = bp.image.decode(blob := stream.to_bytes(), mode="RGBA")
    for crop in CROPS:
        found = bp.image.decode(blob, crop=crop, device=device, mode="RGBA")
        assert same_bits(np.asarray(found), cut(whole, crop))


def test_every_row_alone_is_that_of_the_whole(build):
    """The finest grid's strips are left out unless the filters reach them."""
    blob = made_up((60, 9), (60, 9), (14, 3), CASES["usual"][3], 3, seed=3)[0].to_bytes()
    prepared = bp.image.prepare(blob)
    rows = [prepared.decode(crop=(1, y, 7, 1)) for y in range(60)]
    assert same_bits(np.vstack(rows), reference.decode(blob)[:, 1:8])


def test_baked_kernels_serve_every_crop(real_gpu, monkeypatch):
    prepared = bp.image.prepare(blob := LAYERS.to_bytes(), real_gpu)
    monkeypatch.setattr(KernelBuilder, "kernel", lambda *_, **__: pytest.fail("a kernel was built"))
    for crop in (*CROPS[1:], CROPS[0]):
        assert same_bits(np.asarray(prepared.decode(crop=crop)), cut(bp.image.decode(blob), crop))


def test_a_crop_decodes_no_tile_outside_it(device):
    """All the others are damaged."""
    tiles = [it._replace(words=it.words[::-1]) for it in TILES.tiles]
    tiles[4] = TILES.tiles[4]
    blob, crop = TILES._replace(tiles=tiles).to_bytes(), (32, 33, 32, 32)
    found = np.asarray(bp.image.decode(blob, crop=crop, device=device))
    assert same_bits(found, cut(bp.image.decode(TILES.to_bytes()), crop))
    with pytest.raises(bp.CorruptStreamError, match="lane"):
        bp.image.decode(blob, crop=(31, 33, 32, 32), device=device)


def test_the_limit_on_output_is_the_crop_s():
    assert bp.image.decode(TILES.to_bytes(), crop=(1, 2, 3, 4), max_output_bytes=36).size == 36


@pytest.mark.parametrize(
    ("crop", "error", "cause"),
    [
        ((60, 0, 11, 1), ValueError, r"11 x 1 at \(60, 0\) is not all in 70 x 65"),
        ((0, -1, 1, 1), ValueError, "crop's y must be at least 0"),
        ((0, 0, 0, 1), ValueError, "crop's width must be at least 1"),
        ((0, 0, 1, 1.5), TypeError, "crop's height"),
        (np.s_[1:3, 2:4], TypeError, r"\(x, y, width, height\)"),
    ],
)
def test_a_wrong_crop_says_why(crop, error, cause):
    with pytest.raises(error, match=cause):
        bp.image.decode(TILES.to_bytes(), crop=crop)


def test_wrong_layers_are_refused(device):
    fewer = LAYERS.palette._replace(colors=LAYERS.palette.colors[:128])
    flipped = bytearray(bp.compress(ALPHA))
    flipped[-9] ^= 1
    for changes, cause in [
        ({"alpha": Alpha(AlphaKind.ARRAY, [bp.compress(ALPHA[1:])])}, "the alpha is not"),
        ({"alpha": Alpha(AlphaKind.ARRAY, [bp.compress(ALPHA.astype("u2"))])}, "the alpha is not"),
        ({"alpha": Alpha(AlphaKind.ARRAY, [bp.compress(ALPHA, abs_error=3)])}, "the alpha is not"),
        (
            {"alpha": Alpha(AlphaKind.ARRAY, [bp.compress(np.ma.masked_equal(ALPHA, 0))])},
            "the alpha is not",
        ),
        ({"alpha": Alpha(AlphaKind.ARRAY, [bp.compress(ALPHA)[:-20]])}, "cut short"),
        ({"alpha": Alpha(AlphaKind.ARRAY, [bytes(flipped)])}, "damaged"),
        ({"palette": fewer}, "not in the palette"),
    ]:
        with pytest.raises(bp.CorruptStreamError, match=cause):
            bp.image.decode(LAYERS._replace(**changes).to_bytes(), device=device)


@pytest.mark.parametrize("name", ["palette", "both"])
def test_any_bytes_of_entries_decode_as_specified(name):
    stream, rng = stream_of(name), np.random.default_rng(0)
    colors = rng.integers(0, 256, (255, stream.palette.colors.shape[1]), "u1")
    palette = stream.palette._replace(colors=colors, tiles=[b""] * len(stream.tiles))
    palette.tiles[-1] = rng.bytes(40)
    blob = stream._replace(palette=palette).to_bytes()
    assert same_bits(bp.image.decode(blob), reference.decode(blob))


@pytest.mark.parametrize("name", [it for it, case in LAYERED.items() if case[1]])
def test_the_command_and_pillow_give_the_alpha(name, run):
    pixels = bp.image.decode(path := GOLDEN / f"images/{name}.bpi")
    mode = "LA" if bp.image.info(path).grey else "RGBA"
    with Image.open(path) as direct:
        assert direct.mode == mode and same_bits(np.asarray(direct.convert("RGBA")), pixels)
    with open("x.bpi", "wb") as file:
        file.write(reference.parse(path.read_bytes())._replace(profile=b"").to_bytes())
    for suffix in ("png", "tif", "webp", "jp2", "tga"):
        run(f"image decode x.bpi x.{suffix}")
        with Image.open(f"x.{suffix}") as back:
            assert same_bits(np.asarray(back.convert("RGBA")), pixels), suffix
    assert "has alpha" in run("image decode x.bpi x.bmp", fails=True)


def test_the_command_crops(run):
    path = GOLDEN / "images/palette.bpi"
    assert "20 x 9" in run(f"image decode {path} x.png --crop 30,28,20,9")
    with Image.open("x.png") as back:
        assert same_bits(np.asarray(back), cut(bp.image.decode(path), (30, 28, 20, 9)))
    assert "not all in 70 x 65" in run(f"image decode {path} y.png --crop 0,0,99,9", fails=True)
    assert "not a rectangle" in run(f"image decode {path} y.png --crop 20x9", fails=True)
