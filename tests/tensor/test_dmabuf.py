"""DMA-BUF, against a real kernel. Where this one has no heaps, `--kernel` boots one that does."""

import fcntl
import os
import re
import shutil
import struct
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from memories import fixture_over, read

import boundpack as bp

make = fixture_over(["dmabuf"])
TESTS = Path(__file__).parents[1]
SUITES = ["test_tensors.py", "test_host_tensors.py", "test_tensor_transfer.py", "test_dmabuf.py"]
PACKAGES = (
    "boundpack numpy click pytest _pytest py pluggy iniconfig packaging pygments hypothesis "
    "sortedcontainers typing_extensions"
)
INIT = """#!/busybox sh
/busybox mkdir -p /proc /dev /tmp
/busybox mount -t proc proc /proc
/busybox mount -t devtmpfs dev /dev
/busybox mkdir -p /dev/shm
/busybox uname -r
export PYTHONHOME={home} PYTHONPATH=/site:/tests/support LD_LIBRARY_PATH={home}/lib
cd /tests/tensor
{python} -m pytest -q --color=no --assert=plain -p no:cacheprovider \
  --require dmabuf -k dmabuf {suites}
echo "pytest ended with $?"
/busybox poweroff -f
"""


def test_the_kernel_takes_it_for_one_and_auto_prefers_it(make):
    tensor = bp.Tensor.empty(10, "u1", "auto")
    assert (tensor.memory, tensor.capacity) == ("dmabuf", os.sysconf("SC_PAGE_SIZE"))
    assert re.search(
        r"exp_name:\s*system", Path(f"/proc/self/fdinfo/{tensor.fileno()}").read_text()
    )
    assert not os.get_inheritable(tensor.fileno())


def test_each_access_is_bracketed_by_sync_calls_that_the_kernel_accepts(make, monkeypatch):
    tensor, flags, ioctl = make.empty(8), [], fcntl.ioctl

    def watched(fd, request, argument):
        result = ioctl(fd, request, argument)
        flags.extend(struct.unpack("=Q", argument))
        return result

    monkeypatch.setattr(fcntl, "ioctl", watched)
    for access in ("r", "w"):
        with tensor.map(access):
            pass
    bp.decompress(bp.compress(np.ones(8, "f4")), tensor)
    array = np.asarray(tensor)
    assert flags == [1, 5, 2, 6, 3, 7, 3]
    del array
    assert flags[7:] == [7]


def test_another_exporter_s_buffer_is_imported(make):
    if not os.access("/dev/udmabuf", os.R_OK | os.W_OK):
        pytest.skip("this kernel has no udmabuf")
    shared = bp.Tensor.empty((64, 128), "u1", "shared")
    with open("/dev/udmabuf", "r+b", buffering=0) as device:
        fd = fcntl.ioctl(
            device, 0x40187542, bytearray(struct.pack("=IIQQ", shared.fileno(), 1, 0, 8192))
        )
    frame = bp.Tensor.from_fd(fd).configure_image(100, 63, "grey", pitch=128, offset=128)
    os.close(fd)
    shared[...], frame[...] = 0, 5
    assert frame.memory == "dmabuf" and read(shared).sum() == read(shared)[1:, :100].sum() == 31500


def build_root(root):
    """This Python and the packages that the tests need, for a machine with nothing else."""

    def add(source, target=None, *ignored):
        target = root / (target or str(source).lstrip("/"))
        target.parent.mkdir(parents=True, exist_ok=True)
        if Path(source).is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns(*ignored))
        elif not target.exists():
            shutil.copy2(source, target)

    python = os.path.realpath(sys.executable)
    add(python)
    add(sysconfig.get_path("stdlib"), None, "site-packages", "test", "config-*", "*.opt-?.pyc")
    for name in filter(find_spec, PACKAGES.split()):
        origin = Path(find_spec(name).origin)
        source = origin.parent if origin.stem == "__init__" else origin
        add(source, f"site/{source.name}", "tests")
        if (libraries := source.with_name(f"{name}.libs")).exists():
            add(libraries, f"site/{libraries.name}")
    for hook in Path(find_spec("hypothesis").origin).parent.parent.glob("_hypothesis_*.py"):
        add(hook, f"site/{hook.name}")
    add(TESTS, "tests", "golden")
    add(shutil.which("busybox"), "busybox")
    needs = subprocess.run(["ldd", python, *root.rglob("*.so")], capture_output=True, text=True)
    for library in set(re.findall(r"(/\S+) \(0x", needs.stdout)):
        if not library.startswith(str(root)):
            add(library)
    init = INIT.format(home=sys.base_prefix, python=python, suites=" ".join(SUITES))
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)


def test_the_suite_under_qemu(request, tmp_path):
    if not (kernel := request.config.getoption("kernel")):
        pytest.skip("needs --kernel")
    build_root(root := tmp_path / "root")
    subprocess.run("find . | cpio -o -H newc --quiet > ../initrd", shell=True, cwd=root, check=True)
    machine = [
        "qemu-system-x86_64",
        "-cpu",
        "max",
        "-m",
        "3G",
        "-nographic",
        "-no-reboot",
        "-nic",
        "none",
    ]
    boot = [
        "-kernel",
        kernel,
        "-initrd",
        tmp_path / "initrd",
        "-append",
        "console=ttyS0 quiet panic=-1",
    ]
    printed = subprocess.check_output([*machine, *boot], stdin=subprocess.DEVNULL, timeout=1200)
    print(printed := printed.decode(errors="replace"))
    assert "pytest ended with 0" in printed and int(re.search(r"(\d+) passed", printed)[1]) > 30
