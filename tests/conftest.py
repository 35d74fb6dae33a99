import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import bayesmc as bmc

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which are not part of the project."""
    folder = os.environ.get("BAYESMC_TEST_DATA")
    if not folder:
        pytest.skip("BAYESMC_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def wind():
    return bmc.datasets.koeberg()
