import pytest
from hypothesis import HealthCheck, settings

from boundpack import kernels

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


@pytest.fixture(params=kernels.builds())
def build(request, monkeypatch):
    """Runs a test on each build of the kernels."""
    monkeypatch.setattr(kernels, "native", kernels.load(request.param))
    return request.param
