"""Every decoder of fitted images against the reference, on sound and damaged streams."""

import hashlib
import json
import runpy
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from image_cases import CASES, LAYERED, made_up, stream_of
from support import GOLDEN, same_bits

import boundpack as bp
from boundpack import _native
from boundpack._util.binary import Writer, frame_layout
from boundpack.gpu.catalogue import open_device
from boundpack.image import gpu as on_gpu
from boundpack.image.model import Architecture
from boundpack.image.stream import MAGIC
from boundpack.ir.kernel import KernelBuilder
from reference import image as reference
from reference.image import tables

FOLDER = GOLDEN / "images"


def golden(name):
    return (FOLDER / f"{name}.bpi").read_bytes()


@cache
def expected(name):
    return reference.decode(golden(name))


def digest(array):
    return hashlib.sha256(array.astype(array.dtype.newbyteorder("<")).tobytes()).hexdigest()


@pytest.mark.parametrize("name", CASES)
def test_the_reference_gives_the_recorded_pixels_and_the_coded_latents(name, build):
    assert digest(expected(name)) == json.loads((FOLDER / "hashes.json").read_text())[name]
    stream, latents = made_up(*CASES[name], seed=1)
    stream = reference.parse(stream.to_bytes())
    decoded = reference.decode_latents(stream, stream.tiles[-1])
    assert all(map(np.array_equal, decoded, latents[-1]))


@pytest.mark.parametrize("name", LAYERED)
def test_the_reference_gives_the_recorded_pixels_of_version_2(name):
    assert digest(expected(name)) == json.loads((FOLDER / "hashes.json").read_text())[name]


def test_the_tables_are_the_recorded_laplace_distributions():
    assert digest(tables().ends) == json.loads((FOLDER / "hashes.json").read_text())["tables"]
    assert _native.image_tables() == tables().ends.tobytes()
    first = tables().starts[17 * 40 + 8]  # a scale of 1, and a mean of a quarter
    cdf = np.where((x := np.arange(-2.5, 3) - 0.25) < 0, np.exp(x) / 2, 1 - np.exp(-x) / 2)
    counts = np.diff(tables().ends[first : first + 5], prepend=0)
    assert counts == pytest.approx(np.diff(cdf)[[2, 3, 1, 4, 0]] * 2**15, abs=4)


@pytest.mark.parametrize("name", [*CASES, *LAYERED])
def test_every_decoder_gives_the_same_pixels(name, back_end):
    assert same_bits(np.asarray(bp.image.decode(golden(name), device=back_end)), expected(name))


@pytest.mark.parametrize("name", CASES)
def test_baked_kernels_give_the_same_pixels(name, gpu, request):
    if "emulated" in request.node.name and name not in ("column", "usual"):
        pytest.skip("compiling each stream's kernels is slow")
    assert same_bits(np.asarray(bp.image.prepare(golden(name), gpu).decode()), expected(name))


@pytest.mark.parametrize("contexts", range(1, 17))
def test_the_general_kernels_take_any_architecture(contexts, gpu):
    n = contexts
    shape = Architecture(n, 5 * n % 9, n % 5, n % 4, 3 * n - n % 3, n % 3, 1 + 2 * (n % 7 > 1))
    size, striping = (9 + 5 * n, 45 - 2 * n), (6 * n, 1 + n * n % (6 * n))
    blob = made_up(size, size, striping, shape, 1, seed=n)[0].to_bytes()
    assert same_bits(np.asarray(bp.image.decode(blob, device=gpu)), bp.image.decode(blob))


def test_a_wavefront_may_take_several_launches(gpu, monkeypatch):
    monkeypatch.setattr(open_device(gpu), "most_trips", 2000)
    assert same_bits(np.asarray(bp.image.decode(golden("usual"), device=gpu)), expected("usual"))


def test_other_pictures_need_no_new_kernels(gpu, monkeypatch):
    bp.image.decode(golden("usual"), device=gpu)
    monkeypatch.setattr(KernelBuilder, "kernel", lambda *_, **__: pytest.fail("a kernel was built"))
    for name in ("tiles", "row", "one_pixel"):
        bp.image.decode(golden(name), device=gpu)


def test_javascript_has_the_current_general_kernels():
    script = runpy.run_path(str(Path(__file__).parents[2] / "js/write_kernels.py"))
    is_current = script["TARGET"].read_text() == script["text"]()
    assert is_current, "run js/write_kernels.py, and build js/dist again"


def test_tiles_that_no_buffer_holds_are_refused(gpu, monkeypatch):
    device = open_device(gpu)
    monkeypatch.setattr(device, "limits", device.limits._replace(buffer=1 << 18))
    with pytest.raises(bp.DeviceError, match="too large"):
        bp.image.decode(golden("usual"), device=gpu)


@pytest.mark.parametrize("seed", range(12))
def test_any_size_on_any_number_of_threads(seed, build):
    rng = np.random.default_rng(seed)
    size = (
        tuple(rng.integers(1, 12, 2).tolist())
        if seed % 2
        else (int(rng.integers(60, 140)), seed + 2)
    )
    blob = made_up(size, size, (12 * seed + 2, seed + 1), CASES["usual"][3], 1, seed)[0].to_bytes()
    assert same_bits(bp.image.decode(blob, threads=1 + seed % 3), reference.decode(blob))


def test_rgba_goes_into_a_rectangle_of_a_tensor(device, monkeypatch):
    monkeypatch.setattr(on_gpu, "_MAX_SCRATCH", 200_000)  # so that the tiles take several batches
    screen = bp.Tensor.image(75, 70, "rgba", memory="shared" if device == "cpu" else device)
    screen[...] = 9
    prepared, wanted = bp.image.prepare(golden("tiles"), device), np.full((70, 75, 4), 9, "u1")
    prepared.decode(screen.crop(3, 5, 70, 65))
    wanted[5:, 3:73, :3], wanted[5:, 3:73, 3] = expected("tiles"), 255
    assert same_bits(screen.numpy(), wanted)
    assert same_bits(np.asarray(prepared.decode(mode="RGBA")), wanted[5:, 3:73])
    assert same_bits(np.asarray(bp.image.decode(golden("tiles"), device=device)), expected("tiles"))
    with pytest.raises(ValueError, match="out must be uint8 of shape"):
        prepared.decode(screen)


def test_a_prepared_image_shows_its_kernels(real_gpu):
    prepared = bp.image.prepare(golden("row"), real_gpu)
    assert prepared.sources.keys() == prepared.kernel_seconds().keys() >= {"latents", "refine1"}
    assert ("__global__" if real_gpu == "cuda" else "@compute") in prepared.sources["latents"]


def test_every_cut_and_every_flipped_bit_raises():
    blob = golden("one_pixel")
    for damaged in [
        *(blob[:size] for size in range(len(blob))),
        *((int.from_bytes(blob) ^ 1 << bit).to_bytes(len(blob)) for bit in range(8 * len(blob))),
        blob + b"\0\0",
    ]:
        with pytest.raises(bp.CorruptStreamError):
            bp.image.decode(damaged)


def reframed(body):
    writer = Writer()
    writer.data += body
    return MAGIC + writer.frame(seed=0)


def test_changes_behind_a_valid_checksum_are_refused_or_decode_as_specified(build):
    frame, rng, outcomes = golden("column")[4:], np.random.default_rng(0), []
    for _ in range(300):
        body = bytearray(frame[frame_layout(frame)[0] : -4])
        body[rng.integers(len(body))] ^= 1 << rng.integers(8)
        try:
            pixels = bp.image.decode(blob := reframed(body), max_output_bytes=10_000)
        except bp.Error as error:
            outcomes.append(type(error))
        else:
            outcomes.append(None)
            assert same_bits(pixels, reference.decode(blob))
    assert outcomes.count(None) > 30 and outcomes.count(bp.CorruptStreamError) > 30


def test_a_derailed_lane_is_noticed(device):
    stream = reference.parse(golden("row"))
    longer = stream.tiles[0]._replace(
        counts=stream.tiles[0].counts + np.int32([0, 0, 40]),
        words=np.append(stream.tiles[0].words, [7] * 40),
    )
    with pytest.raises(bp.CorruptStreamError, match="lane"):
        bp.image.decode(blob := stream._replace(tiles=[longer]).to_bytes(), device=device)
    with pytest.raises(bp.CorruptStreamError, match="lane"):
        bp.image.prepare(blob, device).decode()


def test_a_profile_is_inflated_and_checked():
    stream, profile = reference.parse(golden("one_pixel")), bytes(range(256)) * 40
    packed = zlib.compress(profile)
    assert bp.image.info(stream._replace(profile=packed).to_bytes()).icc_profile == profile
    wrong_sum, too_large = packed[:-1] + b"?", zlib.compress(bytes(2**22 + 1))
    for damaged in (packed[:3], packed[:-5], b"y" + packed[1:], wrong_sum, too_large):
        with pytest.raises(bp.CorruptStreamError, match="colour profile"):
            bp.image.info(stream._replace(profile=damaged).to_bytes())


def test_declared_sizes_and_weights_are_limited():
    stream = reference.parse(golden("one_pixel"))
    layers = stream.model.layers
    heavy = layers | {"hidden": layers["hidden"]._replace(weights=np.full((1, 7), 5000))}
    for changes, cause in [
        ({"size": (60_000, 60_000)}, "too many pixels"),
        ({"size": (64, 64)}, "out of range"),
        ({"striping": (4, 5)}, "out of range"),
        ({"model": stream.model._replace(layers=heavy)}, "could overflow"),
    ]:
        with pytest.raises(bp.CorruptStreamError, match=cause):
            bp.image.decode(stream._replace(**changes).to_bytes())
    with pytest.raises(bp.UnsupportedStreamError):
        bp.image.decode(reframed(b"\3" + bytes(20)))
    with pytest.raises(bp.LimitError):
        bp.image.decode(golden("usual"), max_output_bytes=1000)


if __name__ == "__main__":  # adds the streams of new cases, and never changes one
    FOLDER.mkdir(exist_ok=True)
    path = FOLDER / "hashes.json"
    hashes = json.loads(path.read_text()) if path.exists() else {"tables": digest(tables().ends)}
    for name in sorted({*CASES, *LAYERED} - hashes.keys()):
        (FOLDER / f"{name}.bpi").write_bytes(stream_of(name).to_bytes())
        hashes[name] = digest(expected(name))
    path.write_text(json.dumps(hashes, indent=2) + "\n")
