"""Decoding on a device: uploads, batches, outputs, limits and errors."""

import io
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest import mock

import crafting
import numpy as np
import pytest
from cases import CASES, sized_for
from hypothesis import given, settings
from strategies import cases
from support import (
    GOLDEN,
    cuts_loops_short,
    decoded,
    land,
    on_host,
    random_key,
    same_bits,
    series,
    smooth,
)

import boundpack as bp
from boundpack.array.gpu import decode, schedule
from boundpack.array.header import Header
from boundpack.gpu.catalogue import open_device


def golden(name):
    return (GOLDEN / f"{name}.bpk").read_bytes()


@cache
def large(name):
    """A stream of several parts or many blocks, and its values."""
    shape, options = (50, 90, 130), {"abs_error": 0.01, "block_shape": (8, 16, 32)}
    x = series(shape) if name == "wavelet" else smooth(shape, noise=0.1)
    x[:20][land(shape)[:20]] = np.nan
    if name == "masked":
        x, options["part_size"] = np.ma.masked_invalid(x), 100_000
    elif name == "stored":
        x, options = (
            np.random.default_rng(0).integers(0, 2**16, shape, "u2"),
            {"block_shape": (4, 4, 8)},
        )
    blob = bp.compress(x, **options)
    assert name == "masked" or name in bp.info(blob).parts
    return blob, bp.decompress(blob)


LARGE = ["lattice", "wavelet", "masked", "stored"]


@pytest.fixture
def limit(monkeypatch):
    def limit(name, **limits):
        device = open_device(name)
        monkeypatch.setattr(device, "limits", device.limits._replace(**limits))

    return limit


@pytest.fixture
def batches(monkeypatch):
    monkeypatch.setattr(schedule.Schedule, "send", sent := mock.Mock(wraps=schedule.Schedule.send))
    return sent


@settings(max_examples=settings.default.max_examples // 3)
@given(cases())
def test_generated_streams_decode_as_on_the_cpu(real_gpu, case):
    blob = bp.compress(case[0], **case[1])
    expected = bp.decompress(blob)
    assert same_bits(decoded(blob, real_gpu), expected)
    if expected.size:
        key = random_key(expected.shape, np.random.default_rng(len(blob)))
        assert same_bits(decoded(blob, real_gpu, key), expected[(*key, ...)])


@pytest.mark.parametrize("name", LARGE)
def test_an_upload_decodes_again_and_again_without_its_source(name, device):
    blob, whole = large(name)
    file, rng = io.BytesIO(blob), np.random.default_rng(0)
    with bp.upload(file, device) as array:
        file.close()
        for _ in range(2):
            assert same_bits(on_host(bp.decompress(array)), whole)
        for key in (random_key(whole.shape, rng) for _ in range(8)):
            assert same_bits(on_host(array[(*key, None, ...)]), whole[(*key, None, ...)])
        assert array.device.startswith(device)
    with pytest.raises(ValueError, match="closed"):
        bp.decompress(array)


@pytest.mark.parametrize("name", LARGE)
def test_a_region_reads_little_of_the_stream(name, real_gpu):
    blob, whole = large(name)
    key = np.s_[30:32, 3:8, 100:108]
    with bp.open(io.BytesIO(blob), device=real_gpu) as array, bp.open(io.BytesIO(blob)) as on_cpu:
        assert same_bits(array[key].numpy(), whole[key]) and same_bits(on_cpu[key], whole[key])
        # Most of so small a wavelet's bytes lie in its coarse bands.
        assert (
            array.bytes_read <= on_cpu.bytes_read < (0.9 if name == "wavelet" else 0.1) * len(blob)
        )


def test_a_long_step_skips_the_blocks_between(real_gpu):
    x = smooth((400, 64, 64), noise=0.1)
    blob = bp.compress(x, abs_error=0.01, block_shape=(8, 32, 64), effort="fast")
    with bp.open(blob, device=real_gpu) as array:
        assert same_bits(array[::199].numpy(), bp.decompress(blob)[::199])
        assert array.bytes_read < len(blob) / 8


@pytest.mark.parametrize("name", LARGE)
def test_an_array_beyond_the_limits_is_decoded_in_pieces(name, real_gpu, limit):
    blob, whole = large(name)
    limit(real_gpu, buffer=256 * {"wavelet": 12001, "stored": 1201}.get(name, 3001), groups=7)
    key = np.s_[::-1, 5:, ::2]
    for array in (bp.open(blob, device=real_gpu), bp.upload(blob, real_gpu)):
        fractions = []
        assert same_bits(array.read(progress=fractions.append).numpy(), whole)
        assert same_bits(array[key].numpy(), whole[key])
        assert fractions == sorted(fractions)
        assert len(fractions) > 2
        assert fractions[-1] == 1


@pytest.mark.parametrize(("shape", "block"), [((3, 35, 130), (2, 32, 128)), ((1, 70, 300),) * 2])
def test_the_least_workgroup_memory_that_webgpu_allows(shape, block, gpu, limit):
    limit(gpu, workgroup=16384)
    blob = crafting.blocks_stream(shape, block, 2**32 - 1)
    assert same_bits(decoded(blob, gpu), bp.decompress(blob))


def test_a_driver_that_cuts_loops_short_is_not_taken_for_damage(wgpu):
    shape = (256, 32, 32)
    blob = crafting.single_state_stream(shape)
    if cuts_loops_short(wgpu):
        with pytest.raises(bp.DeviceError, match=r"llvmpipe.*stops a shader's loops.*another dev"):
            decoded(blob, wgpu)
    else:
        assert same_bits(decoded(blob, wgpu), bp.decompress(blob))


def test_many_streams_of_any_kinds_in_one_batch(device):
    blobs = [golden(sized_for(device, name)) for name in CASES]
    blobs += [bp.compress(np.empty((0, 2))), bp.compress(1.5)]
    mixed = [bp.upload(blob, device) if n % 3 == 1 else blob for n, blob in enumerate(blobs)]
    for blob, result in zip(blobs, bp.decompress_many(mixed), strict=True):
        assert same_bits(on_host(result), bp.decompress(blob))
        assert isinstance(result, np.ndarray if device == "cpu" else bp.Tensor)
    assert bp.decompress_many([], device=device) == []


@pytest.mark.parametrize("masked", [False, True])
def test_many_streams_into_one_output_or_a_list(masked, device):
    x = smooth((5, 7, 9), noise=0.1, dtype="f2")
    x = np.ma.MaskedArray(x, x > 0.5, fill_value=9) if masked else x
    blobs, other = [bp.compress(row) for row in x], bp.compress(x[::-1])
    expected, out = bp.decompress(bp.compress(x)), bp.decompress(other, device=device)
    assert bp.decompress_many(iter(blobs), out, device=device) is out
    assert same_bits(on_host(out), expected)
    outs = bp.decompress_many(blobs[::-1], device=device)
    assert bp.decompress_many(blobs, outs, device=device) is outs
    assert all(same_bits(on_host(found), row) for found, row in zip(outs, expected))
    for wrong in (out, outs):
        with pytest.raises(ValueError, match="4"):
            bp.decompress_many(blobs[:4], wrong, device=device)


@pytest.mark.parametrize("place", [2, 30, -1])
def test_a_batch_names_its_damaged_stream(place, device):
    blob, damaged = golden("lattice_sheet"), bytearray(golden("lattice_sheet"))
    damaged[place] ^= 1
    with pytest.raises(bp.CorruptStreamError, match=r"^stream 2: "):
        bp.decompress_many([blob, blob, damaged, blob], device=device)


def test_the_output_limit_holds_for_a_batch_and_an_upload(device):
    blob = bp.compress(np.zeros(100, "u1"))
    with pytest.raises(bp.LimitError, match="300"):
        bp.decompress_many([blob] * 3, device=device, max_output_bytes=299)
    with pytest.raises(bp.LimitError):
        bp.decompress(bp.upload(blob, device), max_output_bytes=99)
    with pytest.raises(TypeError, match="list of streams"):
        bp.decompress_many(blob, device=device)


def test_a_tensor_describes_itself(real_gpu):
    tensor = bp.decompress(golden("wavelet_integers"), device=real_gpu)
    assert (tensor.shape, tensor.ndim, len(tensor), tensor.nbytes) == ((90, 140), 2, 90, 25200)
    assert (tensor.dtype, tensor.mask, tensor.device[:4]) == (np.dtype("=i2"), None, real_gpu)
    assert same_bits(np.asarray(tensor), bp.decompress(golden("wavelet_integers")))
    with pytest.raises(ValueError, match="copy"):
        np.asarray(tensor, copy=False)
    with bp.open(golden("masked"), device=real_gpu) as array:
        assert (array[3, 4].shape, array[3, 4].fill_value) == ((), -128)
        assert np.array_equal(array[...].mask, land((90, 140)))
        assert np.asarray(array[5:5]).shape == (0, 140)


def test_a_wrong_output_is_refused(real_gpu):
    plain, masked = bp.compress(np.zeros((90, 140), "i1")), golden("masked")
    out = bp.decompress(plain, device=real_gpu)
    with pytest.raises((TypeError, ValueError), match="out must be"):
        bp.decompress(plain, np.zeros((90, 140), "i1"), device=real_gpu)
    with pytest.raises(ValueError, match=f"out is on {real_gpu}"):
        bp.decompress(plain, out, device="cpu")
    with pytest.raises(ValueError, match="dtype float32"):
        bp.decompress(golden("lattice_sheet"), out, device=real_gpu)
    with pytest.raises(TypeError, match=r"\(values, mask\)"):
        bp.decompress(masked, out, device=real_gpu)
    with pytest.raises(ValueError, match="cannot decode on cpu"):
        bp.decompress(bp.upload(plain, real_gpu), device="cpu")
    reused = bp.decompress(plain, bp.decompress(masked, device=real_gpu), device=real_gpu)
    assert not np.asarray(reused).any()
    assert not np.asarray(reused.mask).any()


def test_threads_can_share_an_upload(real_gpu):
    blob, whole = large("wavelet")
    # Repeats replay a remembered schedule while another thread replaces it.
    levels = [3, 3, 3, 40] * (100 if real_gpu == "cuda" else 2)
    with bp.upload(blob, real_gpu) as array, ThreadPoolExecutor(4) as pool:
        planes = list(pool.map(lambda z: np.asarray(array[z, :40]), levels))
    assert same_bits(np.stack(planes), whole[levels, :40])


def test_an_exception_from_progress_cancels_and_leaves_the_device_usable(real_gpu, limit):
    blob, whole = large("lattice")
    limit(real_gpu, buffer=1 << 20)
    with pytest.raises(ZeroDivisionError):
        bp.decompress(blob, device=real_gpu, progress=lambda _: 1 / 0)
    assert same_bits(decoded(blob, real_gpu), whole)


@pytest.mark.parametrize("name", ["tpu", "cuda:99", "wgpu:99", "wgpu:", "CUDA"])
def test_an_absent_device_raises(name):
    # A back end that is missing altogether names itself, not the number.
    with pytest.raises(bp.DeviceError, match="(?i)" + name.removesuffix(":99")):
        bp.decompress(golden("stored"), device=name)


@pytest.mark.parametrize(("name", "package"), [("cuda", "cupy"), ("wgpu", "wgpu")])
def test_a_missing_package_is_named(name, package):
    code = (
        f"import sys, boundpack; sys.modules['{package}'] = None; boundpack.upload(b'', '{name}')"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "DeviceError" in printed
    assert f"install boundpack[{name}" in printed


def test_devices_lists_what_works(device):
    listed = bp.devices()
    assert {it.name.split(":")[0] for it in listed} == {"cpu", "cuda", "wgpu"}
    assert any(it.works and it.name.startswith(device) for it in listed)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_an_error_and_not_a_hang(real_gpu):
    array = bp.upload(golden("stored"), real_gpu)

    def child():
        for read in (array.read, lambda: bp.upload(golden("stored"), real_gpu)):
            with pytest.raises(bp.DeviceError, match="spawn"):
                read()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0


def test_a_wgpu_tensor_says_how_to_get_at_it(wgpu):
    with pytest.raises(BufferError, match="asarray"):
        np.from_dlpack(bp.decompress(golden("stored"), device=wgpu))


@pytest.mark.parametrize("uploaded", [False, True])
def test_with_little_memory_a_read_takes_few_more_batches(uploaded, gpu, batches, monkeypatch):
    blob = bp.compress(smooth((16, 128, 128), noise=0.1), abs_error=1e-4, block_shape=(4, 32, 64))
    monkeypatch.setattr(decode, "_MAX_ROOM", len(blob) * 3 // 4)
    array = bp.upload(blob, gpu) if uploaded else bp.open(blob, device=gpu)
    assert same_bits(array[...].numpy(), bp.decompress(blob))
    assert 1 < batches.call_count < 40


def test_a_fixed_cost_past_the_room_does_not_cut_a_read_into_cells(gpu, batches, monkeypatch):
    monkeypatch.setattr(decode, "_MAX_ROOM", 1000)
    assert same_bits(decoded(golden("ranks"), gpu), bp.decompress(golden("ranks")))
    assert batches.call_count < 40


def test_an_upload_holds_the_bytes_that_it_verified(device):
    blob = golden("lattice_volume")

    class Flaky(io.BytesIO):
        def read(self, size):
            data = bytearray(super().read(size))
            data[-1] ^= len(data) == len(blob)
            return data

    with pytest.raises(bp.CorruptStreamError):
        bp.upload(Flaky(blob), device)
    array = bp.upload(buffer := bytearray(blob), device)
    buffer[-99:] = bytes(99)
    assert same_bits(on_host(array[...]), bp.decompress(blob))
    assert array.bytes_read >= len(blob)


def test_a_batch_may_have_more_files_than_can_be_open(device, tmp_path):
    resource = pytest.importorskip("resource")
    (path := tmp_path / "x.bpk").write_bytes(bp.compress(np.arange(5)))
    bp.decompress(path, device=device)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (500, limits[1]))
    try:
        assert on_host(bp.decompress_many([path] * 600, device=device)[-1]).sum() == 10
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_mistakes_in_a_batch_are_named(device):
    blob, other = bp.compress(np.arange(5.0)), bp.compress(np.arange(6.0))
    out, second = (bp.decompress(blob, device=device) for _ in range(2))
    for blobs, outs, error, cause in [
        (io.BytesIO(blob), None, TypeError, "use decompress"),
        (np.frombuffer(blob, "u1"), None, TypeError, "use decompress"),
        ([blob, blob], [out, None], TypeError, "not None"),
        ([blob, blob], (out, out), TypeError, "list"),
        ([blob, other], [out, second], ValueError, "^stream 1: out must have shape"),
        ([blob, bp.upload(blob, device, max_output_bytes=39)], None, bp.LimitError, "39"),
    ]:
        with pytest.raises(error, match=cause):
            bp.decompress_many(blobs, outs, device=device)


def test_a_reused_tensor_takes_on_the_new_stream_s_fill_and_byte_order(real_gpu):
    first, second = (
        bp.compress(np.ma.MaskedArray(np.arange(4, dtype=dtype), [0, 1, 0, 0], fill_value=fill))
        for dtype, fill in (("<f4", 7), (">f4", -9))
    )
    out = bp.decompress(second, bp.decompress(first, device=real_gpu), device=real_gpu)
    assert same_bits(out.numpy(), bp.decompress(second))
    assert out.numpy().filled().tolist() == [0, -9, 2, 3]


def test_a_single_cell_acts_as_a_number(device):
    with bp.open(bp.compress(np.eye(3) * 2.5), device=device) as array:
        assert array[0, 1] == 0
        assert array[1, 1] != 0
        assert not array[0, 1:2]
        assert (float(array[1, 1]), int(array[1, 1]), bool(array[1, 1])) == (2.5, 2, True)


def test_an_empty_array_of_countless_parts_decodes_at_once(back_end):
    blob = crafting.header_bytes(Header(np.dtype("u1"), (2**40, 0), (1, 1)))
    assert bp.decompress(blob, device=back_end).shape == (2**40, 0)
