"""Threads, read-only folders, full disks and Ctrl-C, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time

import pytest

import bayesmc as bmc

WIND = "import bayesmc as bmc; wind = bmc.datasets.koeberg()\n"


def python(code, **variables):
    command = [sys.executable, "-c", WIND + code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def empty_caches(folder):
    return {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": str(folder)}


@pytest.mark.slow
def test_models_compile_side_by_side_on_empty_caches(tmp_path):
    done = python(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor(2)\n"
        "result = bmc.compare(wind, 'MTD2,JPD2,MTDg2', executor=pool, random_seed=1)\n"
        "print(result.table['converged'].all())",
        **empty_caches(tmp_path),
    )
    assert done.stdout == "True\n", done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [
        {"PYTENSOR_FLAGS": "numba__cache=False"},
        # No folder can be made in this home, and numba is kept out of the package's own.
        {
            "HOME": os.devnull,
            "XDG_CACHE_HOME": os.devnull,
            "NUMBA_CACHE_LOCATOR_CLASSES": (
                "pytensor.link.numba.cache.NumbaPyTensorCacheLocator,UserWideCacheLocator"
            ),
        },
    ],
    ids=["caching off", "read-only"],
)
def test_sampling_needs_no_cache(variables):
    code = "print(bmc.MTD(2).sample(wind, random_seed=1).simulate(5).lengths)"
    done = python(code, **variables)
    assert done.stdout == "[5]\n", done.stderr


def test_a_full_disk_is_an_error_that_the_process_survives(tmp_path):
    done = python(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
        f"try: bmc.MC(5).fit(wind).save({str(tmp_path / 'fit.nc')!r})\n"
        "except bmc.InputError as error: print(error)\n"
        "import gc; gc.collect(); print(bmc.MC(1).fit(wind).n_obs)"
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "743")
    assert "Cannot write" in done.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("work", "delay"),
    [
        pytest.param(
            "bmc.Backoff(2).sample(wind, 10**6, method='nuts')", 2, marks=pytest.mark.slow
        ),
        pytest.param(
            "bmc.Backoff(2).sample(wind, 10**6, method='nuts')", 25, marks=pytest.mark.slow
        ),
        ("while True: fit.save('fit.nc')", 0.4),
    ],
    ids=["compiling", "sampling", "saving"],
)
def test_ctrl_c_stops_the_work_and_leaves_no_temporary_file(work, delay, tmp_path):
    # A job in the background starts with the signal ignored.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += f"fit = bmc.MC(5).fit(wind); fit.save('fit.nc'); print(flush=True)\n{work}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WIND + code], cwd=tmp_path, **pipes) as child:
        try:
            child.stdout.readline()
            time.sleep(delay)
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=120)[1]
        finally:
            child.kill()
    assert errors.splitlines()[-1] == "KeyboardInterrupt"
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.parametrize("stdout", [">&-", ">/dev/full"])
def test_a_comparison_is_saved_even_if_it_cannot_be_printed(stdout, tmp_path):
    line = f"{sys.executable} -m bayesmc paper --map-only --out paper.nc {stdout}"
    done = subprocess.run(line, shell=True, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("bayesmc: cannot print the result")
    assert len(bmc.load(tmp_path / "paper.nc").table) == 7
