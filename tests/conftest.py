import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from pyarrow import fs

from itemcf_tasks.engines import open_engine
from itemcf_tasks.engines.java import has_java
from tests import servers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def java():
    if not has_java():
        pytest.skip("Spark needs Java 17+")


@pytest.fixture(scope="session")
def spark(java):
    """One local Spark for all tests. The commands that a test runs borrow it."""
    logging.getLogger("py4j").setLevel(logging.WARNING)  # it says goodbye after pytest has closed the log
    with open_engine("spark", "local[2]") as engine:
        assert engine.session.sparkContext.master == "local[2]"
        yield engine


@pytest.fixture(params=["embedded", "spark"])
def engine(request):
    """The flags that choose an engine."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return ["--engine", request.param]


@pytest.fixture
def bucket(tmp_path):
    """Arrow's file system for s3://bucket, on a server that the environment points to during the test."""
    with servers.s3(tmp_path / "s3") as env:
        yield fs.S3FileSystem(endpoint_override=env["AWS_ENDPOINT_URL"])


@pytest.fixture(scope="session")
def data():
    if "ITEMCF_TEST_DATA" not in os.environ:
        pytest.skip("set ITEMCF_TEST_DATA to the folder of the public data sets")
    return Path(os.environ["ITEMCF_TEST_DATA"])


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("ITEMCF_NO_SKIPS"):
        print(f"\n{len(skipped)} tests were skipped, and ITEMCF_NO_SKIPS is set")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
