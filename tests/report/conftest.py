import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayesmc as bmc


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def hostile():
    """Labels that HTML, TeX, a legend or a template would each like to interpret."""
    return ["<b>x</b>", "$5-$10", "_a", r"$\frac{$", "{{ 7 * 7 }}", '"><img src=x onerror=f()>']


@pytest.fixture(scope="session")
def hostile_comparison(hostile):
    panel = np.random.default_rng(0).choice(hostile, (25, 12)).tolist()
    return bmc.compare(panel, ["MC1", "MC2"], draws=100, random_seed=1)


@pytest.fixture(scope="session")
def comparison(wind):
    return bmc.compare(
        wind, ["MC1", "MC2", "MTD2"], concentration=1, condition_on=14, draws=500, random_seed=1
    )
