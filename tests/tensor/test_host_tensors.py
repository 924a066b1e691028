"""Tensors that the CPU reaches in place, and what is checked as one is made."""

import ctypes
import fcntl
import mmap
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from memories import EXAMPLES, ON_HOST, Event, Owner, fixture_over, numbered, opengl, read
from support import same_bits, smooth

import boundpack as bp
from boundpack import Quantization, Tensor
from boundpack.memory import dlpack

make = fixture_over(ON_HOST)
gl = fixture_over(["opengl"])
X = numbered((4, 6, 5))


def test_numpy_and_dlpack_share_the_memory(make):
    tensor = make.of(X)
    view = tensor[1:, ::-2]
    for number, export in enumerate([np.asarray, dlpack.shared, Tensor.numpy]):
        export(view)[0, 0, 0] = -number
        assert read(tensor)[1, 5, 0] == -number
    again = Tensor.from_array(np.asarray(view)[1])
    assert (again.memory, again.identity, again.offset) == (
        make.memory,
        view.identity,
        view[1].offset,
    )


def test_decoding_allocates_no_second_output(make):
    x = smooth((64, 128, 256), noise=0.1)
    blob, tensor = bp.compress(x, abs_error=0.01), make.empty(x.shape)
    tracemalloc.start()
    bp.decompress(blob, tensor, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2 and same_bits(read(tensor), bp.decompress(blob))


def test_other_libraries_arrays_are_shared_too():
    torch = pytest.importorskip("torch")
    theirs = torch.zeros(5, 6, 4).permute(2, 1, 0)
    bp.decompress(bp.compress(X), theirs)
    tensor = Tensor.from_array(theirs)
    assert same_bits(read(tensor), X) and tensor.pin().address == theirs.data_ptr()
    shared = Tensor.empty(3, memory="shared")
    assert Tensor.from_array(torch.from_dlpack(shared)[1:]).aliases(shared)


def test_wrapping_an_array():
    x, data = X.copy(), bytearray(4)
    tensor = Tensor.from_array(x[::-1, 1:])
    tensor[0] = -1
    Tensor.from_array(data)[1] = 7
    assert (x[3, 1:] == -1).all() and data[1] == 7
    assert tensor.identity == Tensor.from_array(x).identity
    for fixed in (np.broadcast_to(x, (2, *x.shape)), b"abc"):
        with pytest.raises(ValueError, match="read-only"):
            Tensor.from_array(fixed).map()
        assert not np.asarray(Tensor.from_array(fixed)).flags.writeable


def test_the_kinds_are_listed_and_auto_says_which_it_took():
    kinds = {it.name: it for it in bp.memory_kinds()}
    for name, kind in kinds.items():
        if kind.works:
            assert Tensor.empty(1, memory=name).memory == name
        else:
            with pytest.raises(bp.DeviceError):
                Tensor.empty(1, memory=name)
    assert Tensor.empty(1, memory="auto").memory == (
        "dmabuf" if kinds["dmabuf"].works else "shared"
    )
    assert all(Tensor.empty(n, "u1").pin().address % 64 == 0 for n in range(1, 200, 7))


def test_a_pitch_is_recorded_or_computed():
    tensor = Tensor.empty((4, 6, 3), "u2", capacity=400)
    tensor.format = "rgb"
    assert (tensor.width, tensor.pitch, tensor.effective_pitch) == (6, None, 36)
    assert tensor.configure_image(5, 4, "rgb").pitch is None
    tensor.pitch = 30
    assert (tensor.pitch, tensor.contiguous) == (30, True)
    for pitch, cause in ((28, "less than a row"), (33, "multiple"), (200, "needs bytes")):
        with pytest.raises(ValueError, match=cause):
            tensor.pitch = pitch
    assert tensor.pitch == 30


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: Tensor.empty((2**40, 2**40)), ValueError, "impossibly large"),
        (lambda: Tensor.empty(2**50, memory="shared"), MemoryError, "more than"),
        (lambda: Tensor.empty(-1), ValueError, "length"),
        (lambda: Tensor.empty(1, ">f4"), TypeError, "byte order"),
        (lambda: Tensor.empty(1, object), TypeError, "holds float16"),
        (lambda: Tensor.empty(1, memory="iosurface"), ValueError, "one of heap"),
        (lambda: Tensor.empty(1, memory="dmabuf:../null"), bp.DeviceError, "no DMA-BUF heap"),
        (lambda: Tensor.empty(1, cpu_access="w").map("r"), ValueError, "write-only"),
        (lambda: Tensor.empty(1).width, ValueError, "no image"),
        (lambda: Tensor.empty(3)[[0, 1]], IndexError, "only integers"),
        (lambda: Tensor((3,)), TypeError, "Tensor.empty"),
        (lambda: Tensor.from_array([1]), TypeError, "list"),
        (lambda: Tensor.from_array(np.zeros(9, "u1")[1:].view("f4")), ValueError, "aligned"),
        (lambda: Tensor.image(3, 2, "yuyv"), ValueError, "pairs"),
        (lambda: Tensor.image(4, 4, "i420"), ValueError, "format must be"),
        (lambda: Tensor.image(4, 4, "nv12").crop(0, 1, 2, 2), ValueError, "grid"),
        (lambda: Tensor.image(4, 4, "grey").crop(2, 2, 3, 2), ValueError, "not all in"),
        (lambda: setattr(Tensor.empty((4, 4, 3)), "format", "rgba"), ValueError, "no rgba"),
        (lambda: bp.Colorimetry(range="tv"), ValueError, "full, limited"),
        *((lambda it=it: Quantization(it), ValueError, "positive") for it in (0, -1, np.nan)),
        (lambda: Quantization([1, 2]), ValueError, "an axis"),
        (lambda: Quantization(1, 0.5), TypeError, "integers"),
        (lambda: setattr(Tensor.empty(1), "quantization", Quantization(1)), TypeError, "integers"),
        (
            lambda: setattr(Tensor.empty(1, "i1"), "quantization", Quantization(1, 1000)),
            ValueError,
            "1000",
        ),
    ],
)
def test_a_mistake_names_its_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_quantization_can_change_while_threads_read():
    tensor, seen, stop = Tensor.from_array(np.full(4, 10, "u1")), set(), threading.Event()
    choices = [Quantization(1, 2), Quantization([3] * 4, 5, axis=0)]
    tensor.quantization = choices[0]

    def look():
        while not stop.is_set():
            seen.update(tensor[1:].dequantize().tolist())

    (thread := threading.Thread(target=look)).start()
    while len(seen) < 2 and thread.is_alive():
        choices.reverse()
        tensor.quantization = choices[0]
    stop.set()
    thread.join()
    assert seen == {8, 15}


def test_files(tmp_path):
    path = tmp_path / "cells"
    Tensor.empty(X.shape, memory="file", path=path).copy_from(X)
    with pytest.raises(FileExistsError):
        Tensor.empty(1, memory="file", path=path)
    assert path.read_bytes() == X.tobytes()
    tensor = Tensor.from_file(path, (3, 6, 5), "f4", offset=120)
    assert same_bits(read(tensor), X[1:]) and tensor.cpu_access == "r"
    with pytest.raises(ValueError, match="read-only"):
        bp.decompress(bp.compress(X[1:]), tensor)
    os.truncate(path, 10)
    with pytest.raises(BufferError, match="shrunk"):
        tensor.map("r")


def test_descriptors_are_borrowed_and_checked():
    tensor = Tensor.empty(X.shape, memory="shared").copy_from(X)
    assert tensor.fileno() == tensor[1].fileno() and not os.get_inheritable(tensor.fileno())
    with pytest.raises(PermissionError):
        os.ftruncate(tensor.fileno(), 8)
    before = os.listdir("/proc/self/fd")
    for wrong in [{"shape": 481}, {"shape": 2, "strides": [-1]}, {"dtype": "f4", "offset": 2}]:
        with pytest.raises(ValueError, match=r"needs bytes|multiple"):
            Tensor.from_fd(tensor.fileno(), **wrong)
    assert os.listdir("/proc/self/fd") == before
    other = Tensor.from_fd(tensor.fileno(), (4, 5), "f4", strides=(120, 4), offset=20)
    assert same_bits(read(other), X[:, 1]) and other.identity == tensor.identity
    assert other.memory == "shared" and other.fileno() != tensor.fileno()


@pytest.mark.parametrize("seal", [8, 16], ids=["F_SEAL_WRITE", "F_SEAL_FUTURE_WRITE"])
def test_a_write_sealed_memfd_can_be_read(seal):
    with os.fdopen(ctypes.CDLL(None).memfd_create(b"sealed", 2), "r+b", buffering=0) as file:
        file.write(b"abc")
        fcntl.fcntl(file, 1033, seal)  # F_ADD_SEALS
        tensor = Tensor.from_fd(file.fileno())
    assert (read(tensor).tobytes(), tensor.cpu_access) == (b"abc", "r")


def test_a_foreign_buffer_is_mapped_once_and_only_while_it_is_used():
    tensor = (owner := Owner(24)).tensor((2, 3), "f4")
    with tensor.map() as first, tensor[1].map("r") as second:
        assert first.address + 12 == second.address
    with tensor.map("r"):
        assert tensor.try_map("w") is None
        with pytest.raises(BufferError, match="mapped for the CPU"):
            tensor.map("w")
    assert owner.calls == ["rw", "unmap", "r", "unmap"]
    with pytest.warns(ResourceWarning, match="still in use"), tensor.map() as mapped:
        escaped = mapped.array[1]
    del tensor, mapped
    assert owner.calls[-1] == "rw"
    del escaped
    assert owner.calls[-1] == "unmap"


@pytest.mark.parametrize("mapped", [None, 0, bytearray(3), bytes(8), (4096, 3)])
def test_what_an_owner_maps_is_checked(mapped):
    unmapped = []
    with pytest.raises(BufferError, match="owner"):
        Tensor.from_foreign(8, lambda access: mapped, lambda: unmapped.append(1)).map()
    assert len(unmapped) == (mapped is not None)


def test_try_map_does_not_wait_for_another_thread_s_callback():
    entered, leave = threading.Event(), threading.Event()

    def slowly(access):
        entered.set()
        leave.wait()
        return bytearray(8)

    tensor = Tensor.from_foreign(8, slowly, lambda: None)
    (thread := threading.Thread(target=tensor.map)).start()
    entered.wait()
    assert tensor.try_map() is None
    leave.set()
    thread.join()
    assert tensor.try_map() is not None


def test_opengl_finds_what_was_decoded_into_its_pixel_buffer(gl):
    x = numbered((20, 30, 4), "u1")
    image = gl.image(45, 33, "rgba").crop(7, 5, 30, 20)
    bp.decompress(bp.compress(x), image)
    assert same_bits(opengl().through_a_texture(image), x)


def test_the_examples(gl):
    def output(name):
        return subprocess.check_output([sys.executable, EXAMPLES / name], text=True)

    assert "is right" in output("decode_into_opengl.py")
    assert 0 < float(output("shared_pool_loader.py").split()[-1]) <= 0.01


def test_an_owner_s_buffer_is_free_and_unmapped_here_even_after_a_failure():
    x, maps, threads = smooth((64, 128, 128), noise=0.1), [], []

    def unmap():
        threads.append(threading.current_thread())
        maps.pop().close()

    def interrupt(fraction):
        raise KeyboardInterrupt

    tensor = Tensor.from_foreign(
        x.nbytes, lambda _: maps.append(mmap.mmap(-1, x.nbytes)) or maps[0], unmap, x.shape, "f4"
    )
    blob = bp.compress(x)
    for _ in range(5):
        bp.decompress(blob, tensor, threads=3)
        with pytest.raises(KeyboardInterrupt) as caught:
            bp.decompress(blob, tensor, threads=3, progress=interrupt)
        assert caught.value.__traceback__ and not maps
    np.asarray(tensor)
    assert threads == [threading.current_thread()] * 11


def test_a_handle_that_is_wrapped_again_keeps_its_memory_and_fence():
    tensor = Tensor.empty((3, 4), memory="shared")
    with tensor.map("r") as mapped:
        others = [Tensor.from_array(mapped.array), Tensor.from_array(dlpack.shared(tensor))]
    others.append(Tensor.from_fd(tensor.fileno()))
    tensor.record_gpu_write(Event(), 5)
    for other, access in zip(others, ("r", "rw", "rw")):
        assert (other.memory, other.identity, other.cpu_access) == (
            "shared",
            tensor.identity,
            access,
        )
        assert other.fence == 5 and other.try_map("r") is None


def test_a_copy_in_changes_no_value():
    for dtype, values in [
        ("i4", [1.5, 2]),
        ("u1", [np.array(300), 1]),
        ("f8", np.array([2**53 + 1, 0])),
        ("f2", [1e9, 0]),
    ]:
        with pytest.raises(TypeError, match="cannot hold"):
            Tensor.empty(2, dtype).copy_from(values)
    assert Tensor.empty(()).copy_from(0.1) == np.float32(0.1)


def test_planes_have_their_padding_and_the_image_s_quantization():
    image = Tensor.image(101, 51, "nv12")
    assert [len(it.map().bytes) for it in image.planes] == [51 * 128, 26 * 128]
    (crop := image.crop(0, 0, 4, 4)).quantization = Quantization(0.5)
    assert crop.planes[1].quantization == Quantization(0.5)


def test_a_pickle_holds_no_stale_padding():
    image = Tensor.image(3, 50, "grey")
    image[...] = 0
    for size in range(3100, 3400, 16):
        np.full(size, 0x5A, "u1")
    assert b"ZZZZ" not in pickle.dumps(image)
