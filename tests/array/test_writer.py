"""The way from Python into the native encoder."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import land, smooth

import boundpack as bp
from boundpack.array.extent import Extent

X = smooth((5, 3, 40, 130), noise=0.01)


def in_records(x):
    """With strides that are no multiple of a cell."""
    records = np.empty(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def padded(x):
    return np.pad(x, 1)[(slice(1, -1),) * x.ndim]


@pytest.mark.parametrize("layout", [in_records, unaligned, padded, np.asfortranarray])
@pytest.mark.parametrize("kind", ["coded", "stored"])
def test_the_layout_of_values_and_mask_changes_no_byte(layout, kind, tmp_path):
    values, mask, options = X, land(X.shape).copy(), {"range_error": 1e-3, "part_size": 70_000}
    if kind == "stored":
        values, options = (
            np.random.default_rng(0).integers(0, 2**16, X.shape, "u2"),
            {"part_size": 9},
        )
        values, mask = values[:2, :, 17:22, 60:67], mask[:2, :, 17:22, 60:67]
    expected = bp.compress(np.ma.MaskedArray(values.copy(), mask.copy()), **options)
    x = np.ma.MaskedArray(layout(values), layout(mask.T).T)
    bp.save(tmp_path / "x.bpk", x, **options)
    assert bp.compress(x, **options) == (tmp_path / "x.bpk").read_bytes() == expected


def test_an_integer_that_no_double_holds_is_kept():
    x = (X * 1e6).astype("i8") + 2**62
    x[land(X.shape)] = mark = 2**62 + 1
    decoded = bp.decompress(bp.compress(x, abs_error=5000, keep=[mark, -(2**63) - 1]))
    assert np.array_equal(decoded == mark, x == mark) and not np.array_equal(decoded, x)


def test_an_extent_holds_long_integers_exactly():
    pieces = np.arange(8, dtype="u8").reshape(2, 4) + np.uint64(2**64 - 9)
    extent = Extent.of(pieces[0], None, ()) | Extent.of(pieces[1], pieces[1] == 2**64 - 2, ())
    assert extent.ends == (2**64 - 9, 2**64 - 3) and extent.resolve("range_error", 0.5) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a timer's signal")
def test_a_signal_stops_one_long_native_call():
    def interrupt(*_):
        raise KeyboardInterrupt

    x = np.broadcast_to(X[0, 0], (1500, *X.shape[2:]))  # thousands of parts, for ten passes
    earlier = signal.signal(signal.SIGALRM, interrupt)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            bp.compress(x, max_bytes=x.nbytes // 12, part_size=2000, threads=1)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert time.process_time() - start < 1


def test_a_program_ends_quietly_while_daemon_threads_compress():
    script = """if True:
        import threading, time
        import numpy as np
        import boundpack as bp

        def work(progress):
            while True:
                bp.compress(np.arange(9000.0) ** 1.5, abs_error=0.1, progress=progress)

        def repeat(job):
            while True:
                job()

        x = np.random.default_rng(0).normal(size=(96, 96)).cumsum(0)
        for job in (
            lambda: bp.compress(x, abs_error=0.01, effort="best"),
            lambda: bp.wire.png(np.zeros((256, 256, 3), "u1")),
        ):
            job()
            threading.Thread(target=repeat, args=[job], daemon=True).start()
        for progress in (None, abs):
            threading.Thread(target=work, args=[progress], daemon=True).start()
        time.sleep(0.1)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
