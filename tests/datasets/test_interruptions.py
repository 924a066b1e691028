"""A kill, Ctrl-C or a full disk leaves no output, and spares an old one."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import zarr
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


# Zarr goes on with a call's other chunks after the call has raised. Here they are slow, the first
# one fails, and the process lives on for long enough to show what the others do.
SLOW_CHUNKS = """
import asyncio, itertools, signal, sys, threading, time
from zarr.codecs import ZstdCodec
from boundpack import cli

fault, calls = sys.argv.pop(1), itertools.count()
signal.signal(signal.SIGINT, signal.default_int_handler)

def slowed(code):
    async def slowly(*arguments):
        if next(calls):
            await asyncio.sleep(0.1)
        elif fault == "error":
            raise ValueError("a bad chunk")
        else:
            signal.pthread_kill(threading.main_thread().ident, getattr(signal, fault))
        return await code(*arguments)
    return slowly

ZstdCodec._encode_single = slowed(ZstdCodec._encode_single)
ZstdCodec._decode_single = slowed(ZstdCodec._decode_single)
"""


def with_slow_chunks(folder, script, line):
    bp.save(folder / "x.bpk", np.load(folder / "x.npy"))
    command = [sys.executable, "-c", SLOW_CHUNKS + script, *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("fault", "message"), [("error", "a bad chunk"), ("SIGINT", "interrupted")]
)
def test_nothing_is_written_after_a_failure(folder, fault, message):
    line = f"{fault} decompress x.bpk out.zarr -q"
    assert message in with_slow_chunks(folder, "cli.run(); time.sleep(1)", line).stderr
    assert sorted(os.listdir(folder)) == ["x.bpk", "x.npy"]


@pytest.mark.parametrize(
    ("fault", "files", "message"),
    [
        ("error", "in.zarr out.npy", "boundpack: cannot read in.zarr: a bad chunk"),
        ("SIGINT", "x.bpk out.zarr", "boundpack: interrupted"),
        ("SIGTERM", "in.zarr out.npy", ""),
    ],
)
def test_the_chunks_left_undone_print_nothing(folder, fault, files, message):
    zarr.create_array(folder / "in.zarr", data=np.load(folder / "x.npy"), chunks=(2, 128, 128))
    done = with_slow_chunks(folder, "cli.main()", f"{fault} decompress {files} -q")
    assert done.returncode and done.stderr.replace(f"{folder}/", "").strip() == message


def test_many_unreadable_arrays_get_one_line(folder):
    root = zarr.open_group(folder / "in.zarr")
    for name in "abc":
        root.create_array(name, data=np.arange(5))
        (folder / "in.zarr" / name / "zarr.json").write_text("{")
    with start(folder, "info in.zarr") as process:
        message = process.communicate()[1]
    assert (process.returncode, message.count("\n")) == (1, 1), message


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
