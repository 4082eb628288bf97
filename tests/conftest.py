"""Fixtures that several test files share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import METHODS, draw


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name != "test_vignettes.py")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def source():
    return draw()


@pytest.fixture
def target():
    return draw(150, seed=1, shift=0.4)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="session")
def r_library(tmp_path_factory):
    """This checkout's R package, whatever else is installed."""
    folder = tmp_path_factory.mktemp("library")
    source = Path(__file__).parents[1] / "rbridge"
    command = ["R", "CMD", "INSTALL", "--no-docs", "--no-byte-compile", "-l", folder, source]
    subprocess.run(command, check=True, capture_output=True)
    return folder


@pytest.fixture
def r_environment(r_library):
    """The variables under which a new R process uses that package and this Python."""
    libraries = os.pathsep.join(filter(None, [str(r_library), os.environ.get("R_LIBS")]))
    return {**os.environ, "R_LIBS": libraries, "RETICULATE_PYTHON": sys.executable}
