import os
import platform
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings

from boundpack import DeviceError, _native, cli
from boundpack.gpu import catalogue

# PyTorch's threads spin while they wait, and would fight with the other test processes.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# No test may reach a real object store, whatever credentials the machine has.
os.environ.update(AWS_ENDPOINT_URL="http://127.0.0.1:9", AWS_EC2_METADATA_DISABLED="true")
os.environ.update(AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=10_000
)
settings.load_profile("seeded")


GPUS = ["wgpu", "cuda", "emulated_cuda"]


def pytest_addoption(parser):
    parser.addoption(
        "--require",
        action="append",
        default=[],
        choices=[*GPUS, "opengl", "dmabuf", "s3", "programs"],
        help="Fail without this.",
    )
    parser.addoption(
        "--system", action="append", default=[], help="aarch64 or windows, to build for."
    )
    parser.addoption("--kernel", help="A Linux image with DMA-BUF heaps, to boot under qemu.")


@pytest.fixture(autouse=True)
def _fastest_kernels():
    yield
    _native.use_instruction_set(_native.instruction_sets()[0])


@pytest.fixture(params=_native.instruction_sets())
def build(request):
    """Runs a test on each build of the kernels."""
    _native.use_instruction_set(request.param)
    return request.param


def _kept_folder(name, request):
    """It lasts between runs, unless pytest's cache is turned off."""
    if hasattr(request.config, "cache"):
        return request.config.cache.mkdir(name)
    return request.getfixturevalue("tmp_path_factory").getbasetemp()


def _use(name, request, monkeypatch):
    """Returns what `device=` takes for a back end."""
    if name in _native.instruction_sets():
        _native.use_instruction_set(name)
        return "cpu"
    try:
        if name == "emulated_cuda":
            if not shutil.which("c++") or sys.platform != "linux" or platform.machine() != "x86_64":
                raise DeviceError("the emulator needs x86-64 Linux and a C++ compiler")
            monkeypatch.setattr(f"{name}.libraries", _kept_folder(name, request))
            monkeypatch.setitem(catalogue._BACK_ENDS, "cuda", name)
            monkeypatch.setattr(catalogue, "_opened", {})
        catalogue.open_device(device := name.removeprefix("emulated_"))
    except DeviceError as error:
        (pytest.fail if name in request.config.getoption("require") else pytest.skip)(str(error))
    return device


def _back_end_fixture(names):
    """Without a GPU, wgpu and the emulator run on the CPU, and compile their kernels first."""
    slow = {name: pytest.param(name, marks=pytest.mark.slow) for name in GPUS}

    @pytest.fixture(params=[slow.get(name, name) for name in names])
    def fixture(request, monkeypatch):
        return _use(request.param, request, monkeypatch)

    return fixture


back_end = _back_end_fixture([*_native.instruction_sets(), *GPUS])  # all that decode
gpu = _back_end_fixture(GPUS)
device = _back_end_fixture([_native.instruction_sets()[0], "wgpu", "cuda"])  # all that users have
real_gpu = _back_end_fixture(["wgpu", "cuda"])
cuda = _back_end_fixture(["cuda"])
any_cuda = _back_end_fixture(["cuda", "emulated_cuda"])
wgpu = _back_end_fixture(["wgpu"])


@pytest.fixture(scope="session")
def _s3_server(request, tmp_path_factory):
    if not shutil.which("weed"):
        is_required = "s3" in request.config.getoption("require")
        (pytest.fail if is_required else pytest.skip)("SeaweedFS's weed is not on the PATH")
    from s3 import Server

    server = Server(tmp_path_factory.mktemp("s3"))
    server.start()
    try:
        server.wait()
        yield server
    finally:
        server.kill()


@pytest.fixture
def s3(_s3_server, monkeypatch):
    """The server behind s3:// URLs. Tests share its bucket, so each takes a folder of its own."""
    from s3 import connect

    connect(monkeypatch, _s3_server.port)
    return _s3_server


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        status = cli.run(line.split())
        printed = capsys.readouterr()
        assert bool(status) == fails, printed.out + printed.err
        return printed.err + printed.out * (not printed.err or not fails)

    return run
