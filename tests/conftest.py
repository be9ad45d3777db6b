import pytest
from command_line import shared_engines, site  # noqa: F401
from hypothesis import settings

from oncorisk.jobs import logs
from oncorisk.jobs.engines import Engines
from oncorisk.warehouse.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def plain_log():
    """The log's format belongs to the process, and merely parsing `--log-format json` sets it."""
    yield
    logs.choose_format("text")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from oncorisk.jobs.spark import start_spark

    with start_spark(tmp_path_factory.mktemp("spark"), 2) as context:
        yield context


@pytest.fixture(scope="session")
def ray_engine(tmp_path_factory):
    from oncorisk.jobs.ray import start_ray

    with start_ray(tmp_path_factory.mktemp("ray"), 2) as engine:
        yield engine


@pytest.fixture
def workspace(tmp_path):
    return Workspace.open(tmp_path / "workspace")


@pytest.fixture
def engines(workspace, request):
    """Engines for `workspace` that borrow the one Spark and the one Ray of the test run."""

    class Borrowed(Engines):
        spark = property(lambda _: request.getfixturevalue("spark"))
        ray = property(lambda _: request.getfixturevalue("ray_engine"))

    with Borrowed(workspace) as borrowed:
        yield borrowed
