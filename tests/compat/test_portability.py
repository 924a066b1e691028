"""The package on a system without POSIX, as Windows is."""

import ast
import json
import subprocess
import sys
from pathlib import Path

from test_public import OPTIONAL

import boundpack as bp

POSIX_MODULES = "_posixshmem fcntl grp posix pty pwd readline resource syslog termios tty"
POSIX_NAMES = {
    "os": "O_ACCMODE O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK chown fchown fdatasync fork getgid"
    " geteuid getuid killpg lchown lockf memfd_create mkfifo posix_fadvise posix_fallocate pread"
    " preadv pwrite register_at_fork sched_getaffinity setsid statvfs sysconf sysconf_names uname",
    "signal": "ITIMER_REAL ITIMER_VIRTUAL SIGALRM SIGBUS SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT"
    " SIGUSR1 SIGUSR2 SIGXFSZ alarm pthread_sigmask setitimer",
    "mmap": "MADV_DONTNEED MAP_ANONYMOUS MAP_PRIVATE MAP_SHARED PROT_READ PROT_WRITE",
    "select": "POLLIN POLLOUT epoll poll",
    "socket": "AF_UNIX CMSG_LEN SCM_RIGHTS recv_fds send_fds",
}

# The standard library takes this for Linux, so what we use of it loads before the names go.
WITHOUT_POSIX = """
import asyncio, importlib, json, multiprocessing.connection, pkgutil, socket, sys, tempfile, time
import click, filelock, numpy as np

modules, names, extras = json.loads(sys.argv[1])
for module, some in names.items():
    for name in some.split():
        vars(importlib.import_module(module)).pop(name, None)
sys.modules.update(dict.fromkeys([*modules.split(), *extras]))
import boundpack as bp

for found in pkgutil.walk_packages(bp.__path__, "boundpack.", onerror=lambda name: None):
    try:
        found.name.endswith("__main__") or importlib.import_module(found.name)
    except (ImportError, bp.DeviceError) as error:
        assert getattr(error.__cause__ or error, "name", "") not in modules.split(), found.name

bp.save("x.bpk", x := np.arange(6.0))
assert bp.decompress("x.bpk", bp.Tensor.empty(6, "f8", "auto")).numpy().tolist() == x.tolist()
assert [it.name for it in bp.memory_kinds() if it.works] == ["heap"]
for attempt in (
    lambda: bp.Tensor.empty(6, "f8", "shared"),
    lambda: bp.Tensor.empty(6, "f8", "file", path="new"),
    lambda: bp.Tensor.from_file("x.bpk"),
    lambda: bp.Tensor.from_fd(0),
    lambda: bp.Tensor.receive(socket.socket()),
):
    try:
        attempt()
    except (bp.DeviceError, TypeError) as error:
        print(error, flush=True)

from boundpack.datasets.formats import grib_process

with grib_process._ending_after(0.01):
    time.sleep(30)
print("the timer has not ended this process")
"""


def test_every_module_loads_without_posix_and_what_needs_it_says_so(tmp_path):
    hidden = json.dumps([POSIX_MODULES, POSIX_NAMES, [*OPTIONAL, "eccodes", "rasterio", "triton"]])
    command = [sys.executable, "-c", WITHOUT_POSIX, hidden]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert ["need a POSIX system" in it for it in lines] == [True] * 4 + [False], done.stderr
    assert "only a Unix socket" in lines[-1]
    assert [it.name for it in tmp_path.iterdir()] == ["x.bpk"]


def _named_on_import(node):
    """The modules and dotted names outside functions' bodies, and outside checks with hasattr."""
    if isinstance(node, ast.Import):
        yield from (it.name for it in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield from (node.module, *(f"{node.module}.{it.name}" for it in node.names))
    elif isinstance(node, ast.Attribute):
        yield ast.unparse(node)
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        yield from _named_on_import(node.args)
    elif not (isinstance(node, ast.If) and "hasattr(" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from _named_on_import(child)


def test_no_module_names_what_only_posix_has_as_it_loads():
    """This covers the modules that need an extra too."""
    lacking = {f"{module}.{it}" for module, some in POSIX_NAMES.items() for it in some.split()}
    lacking.update(POSIX_MODULES.split())
    for path in Path(bp.__file__).parent.rglob("*.py"):
        assert not lacking.intersection(_named_on_import(ast.parse(path.read_text()))), path
