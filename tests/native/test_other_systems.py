"""The library decodes and encodes to the same bits on other systems, under an emulator.

    pytest tests/native --system aarch64 --system windows

On Debian these need qemu-user and g++-aarch64-linux-gnu, and g++-mingw-w64-x86-64-posix and wine.
"""

import hashlib
import json
import os
import platform
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from encoder_inputs import INPUTS, OPTIONS, RECORD
from support import GOLDEN, ROOT, need_program

import boundpack as bp
from boundpack._util.dtypes import type_code
from boundpack.array.header import MODES
from boundpack.cli.config import places

pytestmark = pytest.mark.slow


class System(NamedTuple):
    prefix: str  # of the compilers' names
    cmake: list[str]
    runner: list[str]


def cross(name, processor):
    return [f"-DCMAKE_SYSTEM_NAME={name}", f"-DCMAKE_SYSTEM_PROCESSOR={processor}"]


SYSTEMS = {
    "no-avx2": System("", [], ["qemu-x86_64", "-cpu", "Nehalem"]),
    "no-sse4": System("", [], ["qemu-x86_64", "-cpu", "qemu64"]),
    "aarch64": System(
        "aarch64-linux-gnu-",
        cross("Linux", "aarch64"),
        ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    ),
    "windows": System("x86_64-w64-mingw32-", cross("Windows", "AMD64"), ["wine"]),
}


def installed_by_cmake(name, system):
    """As a user without Python would. Gives the flags that pkg-config then has."""
    work = ROOT / "build" / name
    options = [f"-DCMAKE_C_COMPILER={system.prefix}gcc", f"-DCMAKE_CXX_COMPILER={system.prefix}g++"]
    options += [f"-DCMAKE_INSTALL_PREFIX={work}/root", *system.cmake]
    subprocess.run(["cmake", "-S", ROOT, "-B", work, *options], check=True)
    jobs = str(os.cpu_count())
    subprocess.run(["cmake", "--build", work, "--target", "install", "-j", jobs], check=True)
    (package,) = work.glob("root/**/boundpack.pc")
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", package], text=True)
    return [*flags.split(), f"-Wl,-rpath,{package.parents[1]}"]


@pytest.fixture(scope="module", params=SYSTEMS)
def emulate(request, tmp_path_factory):
    """Runs one of the two C programs there, and gives its output."""
    system, folder = SYSTEMS[name := request.param], tmp_path_factory.mktemp(name)
    if not system.cmake:  # the installed library is the one to check
        if platform.machine() != "x86_64":
            pytest.skip("this is no x86-64 machine")
        flags = f"{places()['cflags']} {places()['libs']}".split()
    elif name in request.config.getoption("system"):
        flags = installed_by_cmake(name, system)
    else:
        pytest.skip(f"it needs --system {name}")
    need_program(system.runner[0], request)
    for source in (ROOT / "examples/c/bpk2raw.c", Path(__file__).with_name("raw2bpk.c")):
        subprocess.run(
            [f"{system.prefix}gcc", source, *flags, "-o", folder / source.stem], check=True
        )
    work = ROOT / "build" / name
    wine = {"WINEDEBUG": "-all", "WINEPREFIX": f"{work}/wine", "WINEPATH": f"{work}/root/bin"}

    def emulate(program, *words):
        (path,) = folder.glob(f"{program}*")
        return subprocess.check_output(
            [*system.runner, path, *map(str, words)], env=os.environ | wine
        )

    return emulate


def test_golden_streams(emulate):
    paths = [it for it in sorted(GOLDEN.rglob("*.bpk")) if "refused" not in it.parts]
    assert len(paths) > 50
    for path in paths:
        models = [it for it in [path.with_name("model.bpm")] if it.exists()]
        x = np.asarray(bp.decompress(path, model=models or None))
        assert emulate("bpk2raw", path, *models) == x.astype(x.dtype.newbyteorder("=")).tobytes(), (
            path
        )


def test_the_encoder_s_digests(emulate, tmp_path):
    recorded, source, target = json.loads(RECORD.read_text()), tmp_path / "in", tmp_path / "out"
    for name, x in INPUTS.items():
        if np.ma.isMaskedArray(x) or not x.dtype.isnative:
            continue
        source.write_bytes(x.tobytes())
        for case, options in OPTIONS.items():
            mode = next((it for it in MODES if it in options), "lossless")
            words = type_code(x.dtype), MODES.index(mode), options.get(mode, 0)
            flags = [int(it in options) for it in ("effort", "rewritable", "keep")]
            emulate(
                "raw2bpk", source, target, *words, *flags, options.get("part_size", 0), *x.shape
            )
            stream = target.read_bytes()
            digest = f"{len(stream)} {hashlib.sha256(stream).hexdigest()[:16]}"
            assert digest == recorded[name][case], (name, case)
