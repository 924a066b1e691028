"""A kill, Ctrl-C or a full disk leaves no output, and spares an old one."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import smooth

import boundpack as bp

TARGETS = ["out.zarr", "out.nc"]


@pytest.fixture
def folder(tmp_path):
    np.save(tmp_path / "x.npy", smooth((64, 128, 128), noise=0.1))
    return tmp_path


def start(folder, line, **more):
    command = [sys.executable, "-m", "boundpack", *line.split()]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, **more)


def contents(folder):
    return {it: it.is_file() and it.read_bytes() for it in folder.rglob("*")}


def drafted_bytes(folder):
    paths = [it for draft in folder.glob(".*.partial") for it in (draft, *draft.rglob("c/*/*/*"))]
    return sum(it.stat().st_size for it in paths if it.is_file())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_midway(folder, target, number):
    line = f"compress x.npy {target} --abs-error 1e-4 --effort best --chunks phony_dim_0=1 -q"
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    with start(folder, line, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as process:
        while drafted_bytes(folder) < 50_000:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1] and process.returncode
    left = [name for name in os.listdir(folder) if name != "x.npy"]
    assert [name.endswith(".partial") for name in left] == [True] * (number == signal.SIGKILL)


@pytest.mark.parametrize(
    ("line", "room"),
    [
        *((f"compress x.npy {target}", 100_000) for target in (*TARGETS, "out.h5", "out.bpk")),
        ("compress x.npy out.nc", 1000),
        *(
            (f"decompress x.bpk out.{it}", 100_000)
            for it in ("nc", "zarr", "fits", "tif", "nii.gz")
        ),
    ],
)
def test_a_write_that_fails(folder, line, room):
    bp.save(folder / "x.bpk", np.load(folder / "x.npy"))
    if (target := folder / line.split()[-1]).suffix == ".zarr":
        bp.compress_dataset(folder / "x.bpk", target)
    else:
        target.write_text("old")
    before = contents(folder)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with start(folder, f"{line} --force -q", preexec_fn=limit) as process:
        message = process.communicate()[1]
    assert (process.returncode, message.count("\n")) == (1, 1), message
    assert "too large" in message or "disk full" in message
    assert contents(folder) == before


def test_progress_rises_and_can_cancel(folder):
    seen = []
    options = {"range_error": 0.01, "chunks": {"phony_dim_0": 8}}
    bp.compress_dataset(folder / "x.npy", folder / "out.nc", progress=seen.append, **options)
    assert seen == sorted(seen) and len(seen) > 8 and seen[-1] == 1

    def cancel(fraction):
        if fraction > 0.6:
            raise KeyboardInterrupt

    before = contents(folder)
    with pytest.raises(KeyboardInterrupt):
        bp.compress_dataset(
            folder / "x.npy", folder / "out.nc", overwrite=True, progress=cancel, **options
        )
    assert contents(folder) == before


def test_the_draft_of_a_private_file_is_private(tmp_path):
    (target := tmp_path / "x.bpk").touch(0o400)
    modes = set()

    def look(fraction):
        modes.update(it.stat().st_mode & 0o77 for it in tmp_path.glob(".*.partial"))

    bp.save(target, smooth((9, 9)), progress=look)
    assert modes == {0} and target.stat().st_mode & 0o777 == 0o400
