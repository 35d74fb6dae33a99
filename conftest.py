"""The examples in docstrings have `bmc` imported, and write their files to a scratch folder."""

import pytest

import bayesmc


@pytest.fixture(autouse=True)
def _around_doctests(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["bmc"] = bayesmc
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
