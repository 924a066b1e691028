"""Encoding pictures that are not all for the fit: those with alpha, text or flat graphics."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from support import same_bits, smooth

import boundpack as bp
import boundpack.pillow
from reference import image as reference

pytest.importorskip("torch")
from boundpack.image.fit import plan
from boundpack.image.fit.forecast import Forecast
from boundpack.image.fit.graphics import graphics_in
from boundpack.image.fit.palette import Histogram
from boundpack.image.fit.piece import Piece

PHOTO = np.stack([smooth((48, 72), n, 0.02, waves=5) for n in (0, 0, 1)], -1) * 60 + 128
PHOTO = PHOTO.astype("u1")
ALPHA = (500 - 16 * np.hypot(*np.ogrid[-24:24, -20:52])).clip(0, 255).astype("u1")
RED, BLUE, BLACK = (220, 0, 0), (0, 60, 220), (20, 20, 20)


def page():
    draw = ImageDraw.Draw(image := Image.new("RGB", (240, 120), "white"))
    draw.rectangle((200, 0, 240, 120), (255, 127, 14))
    sentence = "the error of each value stays within the bound that you name"
    for n, color in enumerate([BLACK, BLACK, RED, BLACK, BLUE, BLACK, BLACK]):
        line = " ".join(sentence.split()[n : n + 6])
        draw.text((3, 2 + 16 * n), line, color, ImageFont.load_default(13))
    return np.array(image)


PAGE = page()


def psnr(x, y):
    return 10 * np.log10(255**2 / np.mean(np.square(x.astype(float) - y)))


def version(blob):
    return blob[6]


def png(image, **options):
    image.save(file := io.BytesIO(), "PNG", **options)
    return Image.open(file)


@pytest.mark.parametrize(
    "image",
    [
        png(Image.fromarray(np.dstack([PHOTO, ALPHA]))),
        png(Image.fromarray(np.dstack([PHOTO[..., 0], ALPHA]))),
        png(Image.fromarray(PHOTO).quantize(8), transparency=bytes([0, 99, 255, 7])),
        png(Image.fromarray(PAGE), transparency=(255, 255, 255)),
        png(Image.fromarray(PAGE[..., 1]), transparency=255),
    ],
    ids=["RGBA", "LA", "palette", "RGB key", "grey key"],
)
def test_alpha_comes_back_exactly_through_pillow(image):
    image.save(file := io.BytesIO(), "BPI", psnr=27, steps=30)
    back = Image.open(file)
    assert back.mode == ("LA" if image.mode in ("L", "LA") else "RGBA")
    x, y = (np.asarray(it.convert("RGBA")) for it in (image, back))
    seen = x[..., 3] > 0
    assert same_bits(x[..., 3], y[..., 3]) and not seen.all()
    assert np.square(x[seen, :3] - y[seen, :3].astype(float)).mean() <= 255**2 / 10**2.7


def test_an_opaque_photo_is_of_version_1():
    opaque = bp.image.encode(np.dstack([PHOTO, ALPHA | 255]), steps=5)
    assert opaque == bp.image.encode(PHOTO, steps=5) and version(opaque) == 1


@pytest.mark.parametrize("bound", [{"psnr": 33}, {"max_bytes": 1200}])
def test_hidden_colours_change_nothing(bound):
    noisy = np.where(ALPHA[..., None], PHOTO, np.random.default_rng(0).integers(0, 256, 3, "u1"))
    first, second = (
        bp.image.encode(np.dstack([it, ALPHA]), steps=50, **bound) for it in (PHOTO, noisy)
    )
    assert first == second and version(first) == 2 and len(first) <= bound.get("max_bytes", 1e9)
    reached = psnr(PHOTO[ALPHA > 0], bp.image.decode(first)[ALPHA > 0, :3])
    assert bp.image.info(first).psnr == pytest.approx(reached, abs=0.011) and reached >= 33


def test_hidden_tiles_are_not_fitted(monkeypatch):
    monkeypatch.setitem(plan._GROUP_PIXELS, "cpu", 48 * 48)
    x = np.zeros((48, 192, 4), "u1")
    x[:, 48:120] = np.dstack([PHOTO, ALPHA | 1])
    blob = bp.image.encode(x, max_bytes=2000, steps=40, tile_size=48)
    assert [it.coded > 0 for it in reference.parse(blob).tiles] == [False, True, True, False]
    assert len(blob) <= 2000 and psnr(PHOTO, bp.image.decode(blob)[:, 48:120, :3]) > 27


@pytest.mark.parametrize("bound", [{}, {"psnr": 60}, {"max_bytes": 200}])
def test_a_picture_that_is_all_transparent(bound):
    blob = bp.image.encode(np.dstack([PHOTO, ALPHA * 0]), **bound)
    assert len(blob) < 150 and not bp.image.decode(blob)[..., 3].any()


@pytest.mark.parametrize("alpha", [255 - PAGE[..., 1], PHOTO[..., 2]], ids=["glyphs", "shading"])
def test_alpha_takes_less_than_in_a_png(alpha):
    blob = bp.image.encode(np.dstack([np.full_like(alpha, 9), alpha]))
    Image.fromarray(alpha).save(file := io.BytesIO(), "PNG", optimize=True)
    assert same_bits(bp.image.decode(blob)[..., 3], alpha) and len(blob) < file.tell()


def test_alpha_counts_in_max_bytes():
    with pytest.raises(ValueError, match=r"too small: the alpha takes \d+"):
        bp.image.encode(np.dstack([PHOTO, ALPHA]), max_bytes=50)


@pytest.mark.parametrize("bound", [{}, {"psnr": 25}, {"psnr": 50}, {"max_bytes": 2200}])
def test_text_keeps_its_colours(bound):
    blob = bp.image.encode(PAGE, **bound, steps=1)
    back, found = bp.image.decode(blob), bp.image.info(blob)
    assert found.psnr == pytest.approx(psnr(PAGE, back), abs=0.011)
    assert found.psnr > bound.get("psnr", 36) and len(blob) <= bound.get("max_bytes", 3500)
    for color in (RED, BLUE):
        inked = np.abs(PAGE - np.array(color)).max(2) < 60
        assert (
            inked.sum() > 50 and np.abs((back[inked] - PAGE[inked].astype(int)).mean(0)).max() < 8
        )
    assert (back[(PAGE == 255).all(2)] == 255).all()


def test_text_that_has_been_through_jpeg_gets_a_palette_too():
    Image.fromarray(PAGE).save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    blob = bp.image.encode(x := np.asarray(Image.open(file)), max_bytes=3000, steps=1)
    assert len(blob) <= 3000 and psnr(x, bp.image.decode(blob)) > 29


def test_a_glyph_costs_little_when_it_recurs():
    once, often = (bp.image.encode(it, psnr=45) for it in (PAGE, np.tile(PAGE, (2, 2, 1))))
    assert len(often) < 1.6 * len(once)


def test_few_colours_are_kept_exactly():
    x = PAGE // 64 * 85
    blob = bp.image.encode(x, psnr=200, tile_size=100)
    assert same_bits(bp.image.decode(blob), x) and bp.image.info(blob).psnr == np.inf


@pytest.mark.parametrize("bound", [{"psnr": 30}, {"max_bytes": 2600}])
def test_a_photo_in_a_page_goes_to_the_fit(bound):
    x = np.hstack([PAGE[:, :104], np.full((120, 88, 3), 255, "u1")])
    x[:48, 120:] = PHOTO
    covered = graphics_in(Piece.whole(x))[0]
    assert covered[:, :104].all() and not covered[:48, 120:].any()
    blob = bp.image.encode(x, **bound, steps=120)
    back, found = bp.image.decode(blob), bp.image.info(blob)
    assert found.palette_nbytes and found.psnr == pytest.approx(psnr(x, back), abs=0.011)
    assert len(blob) <= bound.get("max_bytes", 1e9) and found.psnr >= bound.get("psnr", 33)
    assert psnr(x[:, :104], back[:, :104]) > 35 and psnr(PHOTO, back[:48, 120:]) > 26


def test_a_photo_gets_no_palette_for_its_blank_parts():
    assert not graphics_in(Piece.whole(PHOTO))
    x = np.vstack([PHOTO, PHOTO | 255, PHOTO | 255])
    assert version(bp.image.encode(x, steps=5)) == 1


def test_blank_areas_add_little_to_a_forecast():
    x = np.full((384, 576, 3), 255, "u1")
    x[:96, :144] = np.tile(PHOTO, (2, 2, 1))
    x[192:] = 120
    sizes = Forecast(Piece.whole(x)).curve().sizes
    assert sizes.argmax() == 0 and sizes[-1] < 600


def test_a_palette_s_error_is_that_of_all_colours_though_it_trains_on_some():
    colors = np.random.default_rng(0).integers(0, 256, (30_000, 3), "u1")
    palette, entries, squared_error, _ = Histogram(colors).quantized(64)
    assert squared_error == np.square(palette[entries - 1] - colors.astype(int)).sum()
    assert squared_error / colors.size < 1.1 * 64**2 / 12  # that of an even grid
