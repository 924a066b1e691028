"""Every codec from many threads, after fork, and under Ctrl-C."""

import copy
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from support import GOLDEN, same_bits, smooth

import boundpack as bp
from boundpack import hdf5
from boundpack._util import workers
from boundpack.datasets import encoder

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
X = smooth((40, 90, 130), noise=0.01)


def in_children(job, count=3):
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=job, daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    assert [child.exitcode for child in children] == [0] * count


@pytest.fixture(scope="module")
def jobs():
    with bp.tiny.Bundle(threads=2) as bundle:
        picture = bp.image.prepare(GOLDEN / "images/tiles.bpi")
        response = (GOLDEN / "depth/motorcycle.bpd").read_bytes()
        yield [
            lambda: bp.decompress(bp.compress(X, abs_error=0.02, threads=3), threads=3).tobytes(),
            lambda: bp.compress(X[:8], abs_error=0.02, embed_decoder=True, threads=2),
            lambda: bp.decompress(GOLDEN / "network_batches.bpk", threads=2).tobytes(),
            lambda: picture.decode(threads=2).tobytes(),
            lambda: bundle.decode((GOLDEN / "tiny/157.bpt").read_bytes()).tobytes(),
            lambda: bytes(bp.wire.npz({"x": X}, threads=2)),
            lambda: bp.depth.decode(response, threads=2).points.tobytes(),
        ]


def test_threads_get_what_one_does(jobs):
    with ThreadPoolExecutor(12) as pool:
        found = list(pool.map(lambda job: job(), jobs * 4))
    assert found == [job() for job in jobs] * 4


def test_a_forked_process_gets_what_its_parent_does(jobs):
    expected = [job() for job in jobs]

    def check():
        assert [job() for job in jobs] == expected

    in_children(check, count=2)


def test_a_fork_while_another_thread_is_within_a_bundle():
    blob, inside, leave = (
        (GOLDEN / "tiny/157.bpt").read_bytes(),
        threading.Event(),
        threading.Event(),
    )
    with bp.tiny.Bundle(threads=2) as bundle, ThreadPoolExecutor(1) as pool:
        expected = bundle.decode(blob)
        pool.submit(bundle.decode, blob, progress=lambda _: (inside.set(), leave.wait()))
        inside.wait()

        def check():
            assert same_bits(bundle.decode(blob), expected)
            bundle.release()

        try:
            in_children(check, count=1)
        finally:
            leave.set()


@pytest.mark.parametrize("by_path", [True, False])
def test_forked_processes_share_an_open_file(tmp_path, by_path):
    bp.save(path := tmp_path / "x.bpk", X, abs_error=1e-3, block_shape=(4, 8, 16))
    whole = bp.decompress(path)
    with open(path, "rb") as file, bp.open(path if by_path else file, threads=1) as array:

        def read():
            for row in np.random.default_rng(os.getpid()).integers(0, 90, 300):
                assert same_bits(array[:, row, :9], whole[:, row, :9])

        in_children(read)


def test_work_goes_on_where_no_thread_can_start(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("can't start new thread")

    expected = bp.compress(X, abs_error=0.01, threads=4)
    monkeypatch.setattr(workers._thread, "start_new_thread", refuse)
    assert bp.compress(X, abs_error=0.01, threads=4) == expected


def test_closing_a_copy_spares_the_original():
    with bp.open(bp.compress(X)) as array:
        copy.copy(array).close()
        assert same_bits(array[3], X[3])
        twin = copy.copy(array)
    with pytest.raises(ValueError, match="closed"):
        twin[3]


def test_ctrl_c_during_a_write_through_the_filter_reaches_the_caller():
    x = np.tile(smooth((4, 128, 128), noise=0.1), (300, 1, 1))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with h5py.File("x.h5", "w", driver="core", backing_store=False) as file:
        options = hdf5.options(abs_error=0.01)
        stored = file.create_dataset("x", x.shape, x.dtype, chunks=(4, 128, 128), **options)
        presser = subprocess.Popen(
            ["sh", "-c", f"read go; sleep 0.05; kill -INT {os.getpid()}"], stdin=subprocess.PIPE
        )
        with pytest.raises(KeyboardInterrupt), presser:
            presser.stdin.close()
            stored[...] = x
        assert stored.id.get_storage_size() < x.nbytes / 2
    signal.signal(signal.SIGINT, usual)


def test_ctrl_c_is_passed_on_by_the_hdf5_filter_and_loses_nothing(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(hdf5, "compress_chunk", interrupt)
    heard = []
    usual = signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    with h5py.File(io.BytesIO(), "w", rdcc_nbytes=0) as file:
        options = hdf5.options(abs_error=0.01, effort="best", rewritable=False)  # runs Python
        stored = file.create_dataset("x", X.shape, X.dtype, **options)
        stored[...] = X
        assert heard and same_bits(stored[...], X)
    signal.signal(signal.SIGINT, usual)


def test_a_failure_ends_the_chunks_that_other_threads_are_encoding(tmp_path, monkeypatch):
    running, ended = threading.Event(), []

    def encode(settings, cells, fill, progress, **more):
        if cells[0, 0, 0] == X[0, 0, 0]:
            running.wait()
            raise KeyboardInterrupt
        running.set()
        with pytest.raises(Exception) as stopped:
            for _ in range(3000):
                progress(0.5)
                threading.Event().wait(0.01)
        ended.append(stopped.typename)

    monkeypatch.setattr(encoder, "first_write", encode)
    np.save(tmp_path / "x.npy", X)
    with pytest.raises(KeyboardInterrupt):
        bp.compress_dataset(
            tmp_path / "x.npy", tmp_path / "x.nc", chunks={"phony_dim_0": 20}, threads=2
        )
    assert ended == ["CancelledError"]


def test_ctrl_c_ends_an_encoding_and_leaves_the_library_usable():
    script = """if True:
        import numpy as np
        import boundpack as bp

        x = np.random.default_rng(0).normal(size=(128, 128, 128)).cumsum(0)
        try:
            bp.compress(x, abs_error=0.01, effort="best", threads=3, progress=print)
        except KeyboardInterrupt:
            assert np.array_equal(bp.decompress(bp.compress(x[:9])), x[:9])
            print("interrupted")
    """
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0].split()[-1] == b"interrupted"


def test_a_program_that_ends_amid_a_daemon_thread_s_work_ends_quietly():
    script = """if True:
        import threading
        import numpy as np
        import boundpack as bp

        def stall(fraction):
            if fraction > 0.5:
                midway.set()
                threading.Event().wait()

        midway = threading.Event()
        x = np.random.default_rng(0).normal(size=(128, 128, 128)).cumsum(0)
        options = {"abs_error": 0.1, "threads": 1, "progress": stall}
        threading.Thread(target=bp.compress, args=[x], kwargs=options, daemon=True).start()
        assert midway.wait(60)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
