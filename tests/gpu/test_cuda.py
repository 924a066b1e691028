"""What only CUDA has: sharing tensors with other libraries, streams and memory pools."""

import gc

import numpy as np
import pytest
from cases import CASES
from support import GOLDEN, same_bits, smooth

import boundpack as bp

X = smooth((20, 30, 40), noise=0.1)
BLOB = bp.compress(X)


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.fixture
def torch(cuda):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.mark.parametrize("name", CASES)
def test_every_dtype_reaches_pytorch_without_a_copy(name, torch, cupy):
    blob = (GOLDEN / f"{name}.bpk").read_bytes()
    tensor = bp.decompress(blob, device="cuda")
    shared, address = torch.from_dlpack(tensor), cupy.from_dlpack(tensor).data.ptr
    del tensor
    gc.collect()
    bp.decompress(BLOB, device="cuda")
    assert shared.data_ptr() == address
    assert np.array_equal(shared.cpu().numpy(), np.asarray(bp.decompress(blob)), equal_nan=True)


@pytest.mark.filterwarnings("ignore")
def test_jax_takes_a_tensor_and_can_be_filled(cupy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    for tensor in bp.decompress_many([BLOB] * 2, device="cuda"):
        shared = jax.numpy.from_dlpack(tensor)
        assert shared.unsafe_buffer_pointer() == cupy.from_dlpack(tensor).data.ptr
        assert same_bits(np.array(shared), X)
    out = jax.numpy.zeros(X.shape)
    assert bp.decompress(BLOB, out, device="cuda") is out
    assert same_bits(np.array(out), X)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_out_is_filled_whatever_its_strides(dtype, cupy):
    x = (X * 20 + 99).astype(dtype)
    whole, expected = cupy.zeros((90, 21, 33), dtype), np.zeros((90, 21, 33), dtype)
    key = np.s_[83:3:-2, 1:, 2:32]
    bp.decompress(bp.compress(x), whole[key].transpose(1, 2, 0), device="cuda")
    expected[key] = x.transpose(2, 0, 1)
    assert same_bits(whole.get(), expected)


def test_a_batch_and_a_mask_go_into_pytorch_tensors(torch):
    x = np.ma.MaskedArray(X, X > 0, fill_value=7)
    values, mask = (torch.empty(X.shape, dtype=it, device="cuda") for it in (torch.float, bool))
    bp.decompress_many([bp.upload(bp.compress(row)) for row in x], (values, mask))
    assert same_bits(values.cpu().numpy(), x.filled())
    assert same_bits(mask.cpu().numpy(), x.mask)


def test_out_is_filled_after_the_work_queued_on_it(torch, cupy):
    array, out = bp.upload(BLOB), torch.empty(X.shape, device="cuda")
    array.read(out=out)
    for ours in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        with torch.cuda.stream(torch.cuda.Stream()), ours:
            torch.cuda._sleep(200_000_000)
            out.fill_(1)
            array.read(out=out)
            assert same_bits(out.cpu().numpy(), X)


def test_an_output_that_cannot_be_filled_is_refused(torch):
    for out, cause in [
        (torch.empty(X.shape), "must be on cuda"),
        (torch.empty(40, device="cuda").expand(X.shape), "broadcast"),
        (torch.empty(X.shape, device="cuda", requires_grad=True) * 2, "detach"),
        (torch.empty(X.shape, device="cuda", dtype=torch.bfloat16), "out "),
    ]:
        with pytest.raises(ValueError, match=cause):
            bp.decompress(BLOB, out, device="cuda")


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_pytorch_names_the_device_and_the_type(dtype, torch):
    x = torch.nn.Parameter(torch.randn(33, 40, device="cuda", dtype=getattr(torch, dtype)))
    blob = bp.compress(x)
    assert torch.equal(bp.decompress(blob, torch.empty_like(x)), x)
    assert torch.equal(torch.from_dlpack(bp.decompress(blob, device=x.device)), x)


@pytest.mark.parametrize("get", [bp.open, bp.upload])
def test_little_memory_means_smaller_batches_and_then_an_error(get, cupy):
    x = smooth((128, 256, 256), noise=0.1)
    blob, pool = bp.compress(x, abs_error=0.01), cupy.cuda.MemoryPool()
    array = get(blob, device="cuda")
    with cupy.cuda.using_allocator(pool.malloc):
        pool.set_limit(x.nbytes + x.nbytes * 2 // 3)
        assert same_bits(array[...].numpy(), bp.decompress(blob))
        for limit in (x.nbytes + 4096, x.nbytes // 2):
            pool.free_all_blocks()
            pool.set_limit(limit)
            with pytest.raises(bp.DeviceError, match="too little free memory"):
                array[...]


class OnlyTheInterface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


def test_arrays_come_in_and_go_out_without_a_copy(torch, cupy):
    theirs = torch.zeros(6, 8, device="cuda")[1:, ::2]
    for source in (theirs, cupy.from_dlpack(theirs), OnlyTheInterface(theirs)):
        tensor = bp.Tensor.from_array(source)
        assert tensor.memory == "cuda" and tensor.aliases(bp.Tensor.from_array(theirs))
        tensor[...] = value = id(source) % 1000
        assert (theirs == value).all()
        for other in (OnlyTheInterface(tensor), tensor):
            assert cupy.asarray(other).data.ptr == theirs.data_ptr()
    with bp.Tensor.empty(1000, memory="cuda").copy_from(np.ones(1000, "f4")) as closed:
        survivor = cupy.asarray(closed)
    cupy.zeros(1000, "f4")
    assert survivor.all()
    fixed = OnlyTheInterface(theirs, data=(theirs.data_ptr(), True))
    with pytest.raises(ValueError, match="read-only"):
        bp.decompress(bp.compress(X[0, :5, :4]), fixed, device="cuda")


@pytest.mark.parametrize("how", ["stream", "handle", "event", "import", "cuda_map"])
def test_mapping_waits_for_a_real_event(how, torch, cupy):
    tensor, ours = bp.Tensor.empty(1000, memory="cuda"), cupy.cuda.Stream(non_blocking=True)
    stream = torch.cuda.ExternalStream(ours.ptr)
    theirs = torch.from_dlpack(tensor).zero_()
    torch.cuda.synchronize()

    def write_slowly():
        with torch.cuda.stream(stream):
            torch.cuda._sleep(600_000_000)
            theirs.fill_(1)

    if how == "cuda_map":
        with ours, tensor.cuda_map("w"):
            write_slowly()
    elif how == "import":
        write_slowly()
        with torch.cuda.stream(stream):
            tensor = bp.Tensor.from_array(theirs)
    else:
        write_slowly()
        marks = {"stream": stream, "handle": stream.cuda_stream, "event": stream.record_event()}
        assert tensor.record_gpu_write(marks[how]) == 1
    assert tensor[5:].try_map("r") is None
    with tensor.map("r") as mapped:
        assert mapped.array.all()
    assert tensor.try_map("r") is not None


def test_a_foreign_buffer_with_its_owner_s_cuda_mapping(cupy):
    store, calls = cupy.zeros(X.size + 4, "f4"), []

    def map_cuda(access):
        calls.append(access)
        return store.data.ptr, store.nbytes

    def wrap(size, mapper=map_cuda):
        cuda = mapper, lambda: calls.append("unmap")
        return bp.Tensor.from_foreign(
            size, lambda _: None, print, X.shape, "f4", offset=16, cuda=cuda
        )

    tensor = wrap(store.nbytes)
    assert bp.decompress(BLOB, tensor, device="cuda") is tensor and tensor.fence
    assert same_bits(store[4:].get().reshape(X.shape), X) and calls == ["rw", "unmap"]
    with pytest.warns(ResourceWarning), tensor.cuda_map("r") as mapped:
        escaped = cupy.from_dlpack(mapped)
        assert escaped.data.ptr == store.data.ptr + 16 and mapped.identity == tensor.identity
    assert calls[-1] == "r"
    del escaped
    assert calls[-1] == "unmap"
    with pytest.raises(BufferError, match="has mapped"), wrap(store.nbytes + 4).cuda_map():
        pass
    with (
        pytest.raises(BufferError, match="not in a CUDA"),
        wrap(store.nbytes, lambda _: X.ctypes.data).cuda_map(),
    ):
        pass


@pytest.mark.parametrize("threads", [1, 5])
def test_long_and_short_streams_reach_the_device_together(threads, cuda):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 256, n, "u1") for n in (11_000_001, 7, 300_001, 3_000_003, 1001)]
    blobs = [bp.compress(it, effort="fast") for it in arrays]
    assert same_bits(bp.decompress(blobs[0], device=cuda, threads=threads).numpy(), arrays[0])
    uploads = [bp.upload(it, cuda, threads=threads) for it in blobs]
    for batch in (blobs, uploads, [*uploads[:2], *blobs[2:4], uploads[4]]):
        for tensor, array in zip(bp.decompress_many(batch, device=cuda, threads=threads), arrays):
            assert same_bits(tensor.numpy(), array)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int16", "bool"])
def test_pytorch_s_tensors_are_encoded_where_they_lie(dtype, torch, monkeypatch):
    x = torch.from_numpy(smooth((40, 70, 130), noise=0.1) * 9).to(getattr(torch, dtype))
    for view in (lambda it: it, lambda it: it.permute(2, 0, 1)[1:, :, ::2]):
        expected, tensor = bp.compress(view(x), range_error=0.01), view(x.cuda())
        with monkeypatch.context() as patch:
            patch.delattr("boundpack.array.placement.Input")
            assert bp.compress(tensor, range_error=0.01) == expected
    assert bp.compress_many(x.cuda()) == bp.compress_many(list(x.cuda())) == bp.compress_many(x)


def test_cupy_s_and_jax_s_arrays_are_encoded(cupy):
    x = smooth((40, 70, 130), noise=0.1)
    for options in ({"abs_error": 0.01}, {"abs_error": 0.01, "device": "cpu"}):
        assert bp.compress(cupy.asarray(x)[::-1], **options) == bp.compress(x[::-1], **options)
    jax = pytest.importorskip("jax.numpy")
    assert bp.compress(jax.asarray(x), abs_error=0.01) == bp.compress(x, abs_error=0.01)


def test_encoding_waits_for_the_caller_s_stream(torch):
    x = torch.from_numpy(smooth((40, 70, 130), noise=0.1))
    source, weights = x.cuda(), torch.nn.Parameter(torch.ones(1, device="cuda"))
    expected = bp.compress(source, abs_error=0.01)
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(source)
        torch.cuda._sleep(200_000_000)
        late += source * weights
        assert bp.compress(late, abs_error=0.01) == expected


def test_an_array_that_fills_the_pool_still_encodes(cupy):
    x = smooth((64, 256, 256), noise=0.1)
    options, pool = {"abs_error": 0.01, "part_size": 1 << 18}, cupy.get_default_memory_pool()
    array, expected = cupy.asarray(x), bp.compress(x, **options)
    gc.collect()
    pool.free_all_blocks()
    try:
        pool.set_limit(pool.total_bytes() + x.nbytes // 3)
        assert bp.compress(array, **options) == expected
        pool.free_all_blocks()
        pool.set_limit(pool.total_bytes() + (1 << 18))
        with pytest.raises(bp.DeviceError, match="too little free memory"):
            bp.compress(array, **options)
    finally:
        pool.set_limit(0)
