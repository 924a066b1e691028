"""Encoding fitted images: the bounds, pictures as users have them, and the ways in."""

import io
import json
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms
from support import GOLDEN, same_bits, smooth

import boundpack as bp
import boundpack.pillow
from boundpack._util.progress import Progress
from boundpack.image.model import Architecture, Striping
from boundpack.image.tile_coder import TileCoder
from boundpack.wire.photos import pixels_of

torch = pytest.importorskip("torch")
from boundpack.image.fit import mosaic, plan, rate, synthesis  # noqa: E402
from boundpack.image.fit.budget import Budget  # noqa: E402
from boundpack.image.fit.canvas import Canvas  # noqa: E402
from boundpack.image.fit.descent import Descent, Estimate  # noqa: E402
from boundpack.image.fit.goal import Goal  # noqa: E402
from boundpack.image.fit.networks import Networks  # noqa: E402
from boundpack.image.fit.piece import Piece  # noqa: E402
from boundpack.image.fit.quantize import quantize  # noqa: E402
from boundpack.image.fit.tiles import TileFit  # noqa: E402

X = (np.stack([smooth((48, 70), n, 0.02, waves=5) for n in (0, 0, 1)], -1) * 60 + 128).astype("u1")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(params=["cpu", "cuda"])
def fitting_device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return request.param


def psnr(x, y):
    return 10 * np.log10(255**2 / np.mean(np.square(x.astype(float) - y)))


def test_threads_fit_side_by_side(fitting_device):
    def reached(least):
        return psnr(
            X, bp.image.decode(bp.image.encode(X, psnr=least, steps=80, device=fitting_device))
        )

    bounds = np.array([30, 33, 36])
    with ThreadPoolExecutor(3) as pool:
        assert (np.array(list(pool.map(reached, bounds))) >= bounds).all()


@pytest.mark.slow
@pytest.mark.parametrize("groups", [1, 2])
def test_the_bounds_hold_and_are_used(groups, fitting_device, monkeypatch):
    if groups == 2:
        monkeypatch.setitem(plan._GROUP_PIXELS, fitting_device, 2 * 32 * 32)
    options = {"steps": 120, "device": fitting_device, "tile_size": 36 if groups == 2 else 99}
    blob = bp.image.encode(X, psnr=39, **options)
    reached = psnr(X, bp.image.decode(blob))
    assert 39 <= reached < 43 and bp.image.info(blob).psnr == pytest.approx(reached, abs=0.011)
    blob = bp.image.encode(X, max_bytes=700, **options)
    assert 500 < len(blob) <= 700 and psnr(X, bp.image.decode(blob)) > 24


@pytest.mark.parametrize(("blow", "when"), [(2, 0.6), (np.nan, 0.6), (np.nan, 0.05)])
def test_a_fit_recovers_from_blowing_up(blow, when, fitting_device, monkeypatch):
    def advance(descent, steps, done, weight, real=Descent.advance):
        if done > when and blows:
            descent._networks.table.data *= blows.pop()
        real(descent, steps, done, weight)

    monkeypatch.setattr(Descent, "advance", advance)
    blows = [blow]
    blob = bp.image.encode(X, max_bytes=900, steps=200, device=fitting_device)
    assert not blows and psnr(X, bp.image.decode(blob)) > 40


def test_a_fit_that_ends_just_too_large_loses_little(monkeypatch):
    monkeypatch.setattr(Goal, "steer", lambda *_: None)
    monkeypatch.setattr(plan, "_first_guess", lambda *_: (1e-4, 1000))
    whole = bp.image.encode(X, max_bytes=5000, steps=100)
    cut = bp.image.encode(X, max_bytes=len(whole) - 60, steps=100)
    assert len(whole) - 90 < len(cut) <= len(whole) - 60 and psnr(X, bp.image.decode(cut)) > 30


@pytest.mark.parametrize("bound", [{"psnr": 32}, {"max_bytes": 1400}, {"quality": 60}])
def test_a_flat_first_tile_does_not_ruin_the_others(bound, fitting_device, monkeypatch):
    monkeypatch.setitem(plan._GROUP_PIXELS, fitting_device, 48 * 48)
    monkeypatch.setattr(mosaic, "_LONGEST_PATCH", 24)  # a real group holds dozens
    monkeypatch.setattr("boundpack.image.fit.division.graphics_in", lambda _: [])
    x = np.hstack([np.full((48, 48, 3), 250, "u1"), X[:, :48]])
    blob = bp.image.encode(x, **bound, steps=100, tile_size=48, device=fitting_device)
    assert psnr(x, bp.image.decode(blob)) >= 32 and len(blob) <= 1400


@pytest.mark.parametrize("corner", [(0, 0), (2990, 3990), (1700, 310)])
def test_the_mosaic_holds_a_picture_s_only_colour(corner):
    x = np.random.default_rng(0).integers(0, 256, (3000, 4000, 1), "u1").repeat(3, 2)
    x[corner[0] : corner[0] + 10, corner[1] : corner[1] + 10] = 120, 130, 200
    (tile,), _, counted = mosaic.mosaic_of(x, (1000, 1000), 1)
    assert counted.shape == (1000, 1000) and (tile[counted] == (120, 130, 200)).all(1).any()


def test_the_mosaic_s_seams_are_not_counted():
    ramp = np.add.outer(np.arange(900) // 9, np.arange(1300) // 9).astype("u1")[..., None]
    (tile,), _, counted = mosaic.mosaic_of(ramp, (450, 650), 1)
    jumps = np.maximum(*map(np.abs, np.gradient(tile[..., 0].astype(int))))
    assert jumps[counted].max() <= 1 < jumps.max() and counted.mean() > 0.8


def test_a_large_picture_s_plan_does_not_depend_on_where_its_detail_lies():
    request = plan.Request(38, None, None, None, None, None, 1024, "cpu", 0, 1)
    x = np.full((3000, 4000, 3), 255, "u1")
    x[:300] = np.tile(X, (7, 58, 1))[:300, :4000]
    first, *others = (
        plan.plan_for(Piece.whole(np.roll(x, it, 0)), request) for it in (0, 60, 1700)
    )
    for other in others:
        assert other.architecture == first.architecture == plan._architecture(1e9, 3)
        assert other.weight == pytest.approx(first.weight, rel=0.25)


def test_detail_along_one_edge_of_a_large_picture_is_coded(fitting_device, monkeypatch):
    monkeypatch.setitem(plan._GROUP_PIXELS, fitting_device, 48 * 48)
    monkeypatch.setattr("boundpack.image.fit.division.graphics_in", lambda _: [])
    x = np.full((96, 48, 3), 255, "u1")
    x[:5] = X[20:25, :48]
    blob = bp.image.encode(x, quality=80, steps=100, tile_size=48, device=fitting_device)
    assert psnr(x[:5], bp.image.decode(blob)[:5]) > 27


def test_a_colour_profile_s_bytes_are_not_planned_for_the_picture():
    profile = np.random.default_rng(0).bytes(12_000)
    plain = bp.image.encode(X, max_bytes=600, steps=60)
    blob = bp.image.encode(X, max_bytes=12_620, steps=60, icc_profile=profile)
    assert len(blob) <= 12_620 and bp.image.info(blob).lanes == bp.image.info(plain).lanes
    assert psnr(X, bp.image.decode(blob)) > psnr(X, bp.image.decode(plain)) - 1
    with pytest.raises(ValueError, match="the colour profile takes 12011"):
        bp.image.encode(X, max_bytes=12_000, seconds=1e6, icc_profile=profile)
    with pytest.raises(TypeError, match="icc_profile must be bytes, not int"):
        bp.image.encode(X, icc_profile=5)


def test_the_caller_s_pytorch_modes_do_not_reach_the_fit(fitting_device):
    with torch.inference_mode(), torch.autocast(fitting_device), torch.device("meta"):
        blob = bp.image.encode(X, steps=60, device=fitting_device)
    assert psnr(X, bp.image.decode(blob)) > 28
    torch.set_default_dtype(torch.float64)
    try:
        with pytest.raises(ValueError, match="needs float32"):
            bp.image.encode(X, steps=60, device=fitting_device)
    finally:
        torch.set_default_dtype(torch.float32)


def test_progress_is_heard_in_overtime():
    budget = Budget(None, 10, Progress((heard := []).append))
    for budget.taken in range(9, 14):
        assert budget.used == budget.taken / 10
    assert len(heard) == 5 and heard[-1] < 1


def test_steering_chases_neither_the_jitter_nor_what_is_not_learnt_yet():
    def weight_after(bits_per_pixel, used, steps=1000):
        goal = Goal(0.01, most_bytes=0.1 * X[..., 0].size / 8)
        shape = Architecture(4, 0, 0, 0, 4, 0, 3)
        fit = TileFit([Piece.whole(X)], X.shape[:2], shape, Striping(64, 1), goal, "cpu", 0, 1)
        fit._steer_ahead(Estimate(1e-3, bits_per_pixel * X[..., 0].size), used, steps, 0)
        return goal.weight / 0.01

    assert weight_after(0.15, used=0.1) == pytest.approx(1, abs=0.02)
    assert weight_after(0.15, used=0.8) > 1.1 and weight_after(0.4, used=0.1) > 1.1
    assert weight_after(0.05, used=0.1) < 0.9
    assert 1 < weight_after(0.4, used=0.1, steps=20) < weight_after(0.4, used=0.1) ** 0.2


def test_quality_trades_size_for_error_and_steps_repeat():
    low, high, again = (bp.image.encode(X, quality=it, steps=60) for it in (20, 80, 80))
    assert len(low) < len(high) and high == again
    assert psnr(X, bp.image.decode(low)) + 2 < psnr(X, bp.image.decode(high))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 2)])
def test_tiny_pictures(shape):
    x = X[: shape[0], : shape[1]]
    assert np.abs(bp.image.decode(bp.image.encode(x, psnr=30, steps=60)) - x.astype(int)).max() < 30


def test_the_fit_counts_the_bits_that_the_coder_spends(monkeypatch):
    """Each latent repeats the one above it, so only the top rows of strips are dear."""
    monkeypatch.setattr("boundpack.image.fit.canvas.STRIP_ROWS", 8)
    shape, canvas = Architecture(12, 0, 0, 0, 4, 0, 3), Canvas((60, 90))
    weights = Networks(shape, 0.1, torch.zeros(3), 0).weights()
    weights["arm_bypass"][0].data[0, 1] = 1
    model = quantize(shape, weights, lambda *_: 0, lambda: False)
    sheets = ((torch.arange(canvas.shape[1]) % 5 - 2) * canvas.depths().sign())[None]
    grids = canvas.grids(sheets)
    with torch.no_grad():
        bits = rate.bits(shape, weights, canvas, sheets, grids, canvas.depths())
    coder = TileCoder(model, (60, 90), Striping(8, 1))
    tile = coder.encode([it[0].numpy().astype("i2") for it in grids])
    assert 16 * len(tile.words) == pytest.approx(bits.item(), rel=0.03)


def test_gradients_that_are_taken_by_hand(monkeypatch):
    monkeypatch.setattr("boundpack.image.fit.canvas.STRIP_ROWS", 8)
    monkeypatch.setattr(rate, "_CPU_CELLS", 300)
    monkeypatch.setattr(synthesis, "_CPU_CELLS", 100)
    monkeypatch.setattr(
        synthesis, "_bands", lambda *key, real=synthesis._bands: real(*key).double()
    )
    shape, canvas = Architecture(12, 3, 3, 2, 5, 2, 3), Canvas((19, 21))
    networks, random = (
        Networks(shape, 0.1, torch.full((3,), 3.0), 0),
        torch.Generator().manual_seed(0),
    )
    mask = (depths := canvas.depths().repeat(2, 1, 1).double()).sign()

    def noise(like):
        return torch.randn(like.shape, generator=random, dtype=torch.float64)

    def loss(latents, table):
        networks.table, grids = table, canvas.grids(sheets := latents * mask)
        colors = synthesis.colors(shape, weights := networks.weights(), grids)
        return colors.square().sum() + rate.bits(shape, weights, canvas, sheets, grids, depths)

    point = [noise(mask) / 2, networks.table.detach() + noise(networks.mask) / 50]
    gradients = torch.autograd.grad(loss(*(it.requires_grad_() for it in point)), point)
    for number, gradient in enumerate(gradients):
        step = noise(gradient) * 1e-8
        ends = [
            loss(*(it + sign * step if n == number else it for n, it in enumerate(point)))
            for sign in (1, -1)
        ]
        assert (ends[0] - ends[1]).item() / 2 == pytest.approx((gradient * step).sum().item(), 1e-3)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"psnr": 30, "quality": 3}, ValueError, "one bound"),
        ({"quality": 101}, ValueError, "0 to 100"),
        ({"psnr": float("nan")}, ValueError, "psnr"),
        ({"psnr": 90, "steps": 5}, ValueError, "not reached"),
        ({"max_bytes": 20, "steps": 5}, ValueError, "the least is about"),
        ({"lanes": 999}, ValueError, "at most 64"),
        ({"device": "wgpu"}, bp.DeviceError, "PyTorch"),
    ],
)
def test_what_cannot_be_done_says_why(options, error, cause):
    with pytest.raises(error, match=cause):
        bp.image.encode(X, **options)


def test_progress_can_cancel():
    def cancel(fraction):
        if fraction > 0.001:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bp.image.encode(X, seconds=100, progress=cancel)


def reopened(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return Image.open(file)


def test_photos_as_users_have_them():
    image, exif = Image.fromarray(X), Image.Exif()
    exif[0x0112] = 6
    pixels, profile = pixels_of(reopened(image, "PNG", exif=exif, icc_profile=PROFILE))
    assert same_bits(pixels, np.rot90(X, -1)) and profile == PROFILE
    assert same_bits(pixels_of(image.convert("RGBA"))[0], X)
    assert (
        pixels_of(image.convert("L"))[0].shape
        == pixels_of(image.convert("1"))[0].shape
        == (48, 70, 1)
    )
    for other in (reopened(image.quantize(), "GIF"), reopened(image.convert("CMYK"), "JPEG")):
        assert psnr(X, pixels_of(other)[0]) > 28


def test_deep_samples_are_refused_by_name():
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0))
    png = (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes(7)))
        + chunk(b"IEND", b"")
    )
    for image, cause in [
        (X.astype("u2"), "8 bits"),
        (Image.new("I;16", (2, 2)), "8 bits"),
        (Image.open(io.BytesIO(png)), "8 bits"),
        (Image.open(io.BytesIO(b"P6 1 1 65535 " + bytes(6))), "8 bits"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            bp.image.encode(image)


@pytest.mark.parametrize("kind", ["avif", "jpeg2k", "png", "tiff"])
@pytest.mark.parametrize("loaded", [False, True])
def test_deep_colour_that_pillow_would_cut_is_refused(tmp_path, kind, loaded):
    encode = getattr(pytest.importorskip("imagecodecs"), f"{kind}_encode")
    path = tmp_path / "picture"
    path.write_bytes(encode(X))
    with Image.open(path) as image:
        assert pixels_of(image)[0].shape == X.shape
    path.write_bytes(encode(X.astype("u2") << 2, **{"bitspersample": 10} if kind == "avif" else {}))
    with Image.open(path) as image, pytest.raises(ValueError, match="8 bits"):
        pixels_of(image.load() and image if loaded else image)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_commands_and_pillow(run, mode):
    (original := Image.fromarray(X).convert(mode)).save("IN.DAT", "PNG", icc_profile=PROFILE)
    assert " dB" in run("image encode IN.DAT x.bpi --psnr 25 --steps 60")
    run("image decode x.bpi back.png")
    assert json.loads(run("info x.bpi --json"))["grey"] == (mode == "L")
    with Image.open("back.png") as back, Image.open("x.bpi") as direct:
        assert back.info["icc_profile"] == direct.info["icc_profile"] == PROFILE
        assert same_bits(np.asarray(direct), np.asarray(back)) and back.mode == mode
        assert psnr(np.asarray(original), np.asarray(back)) >= 25
    original.save("saved.bpi", psnr=25, steps=60, icc_profile=PROFILE)
    assert Path("saved.bpi").read_bytes() == Path("x.bpi").read_bytes()
    assert "image decode" in run("decompress x.bpi y.png", fails=True)
    Path("text.png").write_text("hello")
    for codec in ("image", "tiny"):
        assert "another format" in run(f"{codec} encode IN.DAT text.png --force", fails=True)
        assert "another format" in run(f"{codec} encode IN.DAT b.HEIC", fails=True)
    assert "no known format" in run("compress text.png y.bpk", fails=True)
    assert "no picture" in run("image encode text.png y.bpi", fails=True)


def test_decoding_needs_no_pytorch():
    path = GOLDEN / "images/usual.bpi"
    script = (
        "import sys, boundpack as bp; bp.image.decode(sys.argv[1]); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "False\n"
