"""bfloat16, complex numbers and times in tensors, and PyTorch's tensors as they come."""

import json
import pickle
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import boundpack as bp
from boundpack import Tensor
from boundpack._util.device_names import spelled
from boundpack.operands import array_of

COUNTS = np.arange(-12, 12).reshape(4, 6)
ARRAYS = {
    "bfloat16": (COUNTS / 8).astype(ml_dtypes.bfloat16),
    "complex64": (COUNTS - 0.5j * COUNTS).astype("c8"),
    "complex128": COUNTS / 3 + 1j,
    "datetime64[ns]": np.where(COUNTS == 3, np.iinfo("i8").min, COUNTS).view("M8[ns]"),
    "timedelta64[10s]": COUNTS.astype("m8[10s]"),
}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def same(ours, theirs):
    return (ours.dtype, ours.shape, ours.tobytes()) == (
        theirs.dtype,
        theirs.shape,
        theirs.tobytes(),
    )


@pytest.mark.parametrize("dtype", ARRAYS)
def test_a_tensor_holds_them(dtype):
    x = ARRAYS[dtype]
    tensor = Tensor.empty(x.shape, dtype, "shared").copy_from(x)
    assert same(tensor[::-1, 1::2].numpy(), x[::-1, 1::2]) and same(np.asarray(tensor), x)
    assert np.shares_memory(Tensor.from_array(x.T).numpy(), x)
    assert same(pickle.loads(pickle.dumps(tensor)).numpy(), x)
    text, fds = tensor.export()
    assert json.loads(text)["version"] == 2 and same(Tensor.from_descriptor(text, fds).numpy(), x)


def test_other_descriptors_stay_readable_by_the_first_release():
    assert json.loads(Tensor.empty(3, "f2", "shared").export()[0])["version"] == 1


def test_copies_change_no_value():
    assert Tensor.empty(2, "c16").copy_from(np.array([0.1, 2])).numpy().tolist() == [0.1, 2]
    assert Tensor.empty(1, "c8").copy_from([1 + 2j]).numpy().tolist() == [1 + 2j]
    assert Tensor.empty(1, "bfloat16").copy_from([0.3]).numpy()[0] == ml_dtypes.bfloat16(0.3)
    for dtype, values in [
        ("f8", [1j]),
        ("c8", np.array([0.1])),
        ("bfloat16", np.array([0.1], "f2")),
        ("M8[s]", np.array([1], "M8[ms]")),
        ("M8[ns]", np.array(["3000"], "M8[Y]")),
    ]:
        with pytest.raises(TypeError, match="cannot hold"):
            Tensor.empty(1, dtype).copy_from(values)


def test_dlpack_has_no_times():
    tensor = Tensor.from_array(ARRAYS["timedelta64[10s]"])
    with pytest.raises(BufferError, match="relabel"):
        np.from_dlpack(tensor)
    assert same(np.from_dlpack(tensor.relabel("int64")), COUNTS)


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64", "complex128"])
def test_pytorch_shares_them_both_ways(dtype, torch):
    theirs = torch.from_dlpack(Tensor.from_array(x := ARRAYS[dtype].copy())[:, ::2])
    assert theirs.dtype == getattr(torch, dtype) and same(array_of(theirs, "x"), x[:, ::2])
    Tensor.from_array(theirs)[0] = 7
    assert (theirs[0] == 7).all() and x[0, 0] == 7


def test_a_parameter_is_read_and_written(torch):
    weight, other = (torch.nn.Linear(6, 4).weight for _ in range(2))
    loss = (other * other).sum()
    assert bp.decompress(bp.compress(weight), other, device=other.device) is other
    assert torch.equal(weight, other)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with pytest.raises(BufferError, match="detach"):
        Tensor.from_array(weight * 2)


def test_npz_does_not_drop_the_type(torch):
    with pytest.raises(TypeError, match="bfloat16"):
        bp.wire.npz({"x": torch.zeros(3, dtype=torch.bfloat16)})


def test_a_number_may_be_a_tensor(torch):
    with pytest.raises(bp.LimitError):
        bp.decompress(bp.compress(COUNTS), max_output_bytes=torch.tensor(10))


def test_other_libraries_devices(torch):
    def device(module, **fields):
        return type("Device", (SimpleNamespace,), {"__module__": module})(**fields)

    assert (
        spelled(torch.device("cpu", 0)) == spelled(device("jaxlib._jax", platform="cpu")) == "cpu"
    )
    assert spelled(torch.device("cuda", 1)) == spelled(device("cupy.cuda.device", id=1)) == "cuda:1"
    assert spelled(device("jaxlib._jax", platform="gpu", local_hardware_id=2)) == "cuda:2"
    with pytest.raises(bp.DeviceError, match="no device 'mps'"):
        bp.decompress(bp.compress(COUNTS), device=torch.device("mps"))
    with pytest.raises(TypeError, match="device must be"):
        spelled(0)


def test_a_stream_is_decoded_into_pytorchs_bfloat16(torch):
    x = torch.randn(8, 9).bfloat16().T
    assert torch.equal(bp.decompress(bp.compress(x), torch.empty_like(x)), x)


@pytest.mark.parametrize("dtype", ["complex64", "datetime64[ns]"])
def test_a_fill_value_travels_with_a_tensor(dtype, wgpu):
    x = np.ma.masked_where(COUNTS < 0, ARRAYS[dtype])
    x.fill_value = x[-1, -1]
    back = pickle.loads(pickle.dumps(bp.decompress(bp.compress(x), device=wgpu))).numpy()
    assert back.fill_value == x.fill_value and same(back.filled(), x.filled())
