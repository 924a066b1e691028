"""Without --force nothing is replaced, not even what appears while a command runs."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
import zarr
from support import smooth

import boundpack as bp
from boundpack import cli
from boundpack._util import atomic


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", x := smooth((40, 50), noise=0.1))
    bp.save("x.bpk", x)


def meanwhile(monkeypatch, other_job):
    """It ends just as our draft is whole."""
    flush = atomic._flush
    monkeypatch.setattr(atomic, "_flush", lambda draft: (flush(draft), other_job()))


def contents():
    return {str(it): it.read_bytes() for it in Path().rglob("*") if it.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        *(f"compress x.npy out.{it}" for it in ("bpk", "nc", "h5", "zarr")),
        *(f"decompress x.bpk out.{it}" for it in ("npy", "nii.gz", "zarr")),
        "compare x.npy x.bpk --plot out.png",
        "train x.npy out.bpm",
    ],
)
def test_an_output_that_appears_is_kept(line, monkeypatch, capsys):
    target, left = line.split()[-1], {}

    def other_job():
        if target.endswith(".zarr"):
            zarr.create_array(target, data=np.arange(3))
        else:
            Path(target).write_text("theirs")
        left.update({k: it for k, it in contents().items() if ".partial" not in k})

    monkeypatch.setattr("boundpack.array.learned.train.train", lambda *_, **__: b"a model")
    meanwhile(monkeypatch, other_job)
    assert cli.run(line.split()) == 1
    assert f"{target}: it has appeared meanwhile" in capsys.readouterr().err
    assert contents() == left


def test_force_replaces_it(monkeypatch):
    meanwhile(monkeypatch, lambda: Path("out.bpk").write_text("theirs"))
    assert cli.run(["compress", "x.npy", "out.bpk", "--force"]) == 0
    assert bp.info("out.bpk").shape == (40, 50)


@pytest.mark.parametrize("target", ["out.zarr", "out.nc"])
def test_not_even_force_replaces_a_folder_of_other_things(target):
    def other_job(fraction):
        os.makedirs(target, exist_ok=True)
        Path(target, "thesis").write_text("theirs")

    with pytest.raises(ValueError, match="other than a Zarr store"):
        bp.compress_dataset("x.npy", target, overwrite=True, progress=other_job)
    assert contents().keys() == {"x.npy", "x.bpk", f"{target}/thesis"}


def test_an_empty_folder_is_no_output():
    os.mkdir("out.zarr")
    assert bp.compress_dataset("x.npy", "out.zarr", abs_error=0.01)


def test_a_disk_without_hard_links(monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with atomic.atomic_file("out", overwrite=False) as file:
        file.write(b"first")
    with pytest.raises(FileExistsError), atomic.atomic_file("out", overwrite=False) as file:
        file.write(b"second")
    assert Path("out").read_bytes() == b"first" and len(contents()) == 3
