"""Fixtures that several test files share."""

import pytest

from tests.samples import METHODS, draw


@pytest.fixture
def source():
    return draw()


@pytest.fixture
def target():
    return draw(150, seed=1, shift=0.4)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param
