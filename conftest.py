"""Settings shared by the tests and by the examples in the docs."""

import os

import pytest

os.environ.setdefault("MPLBACKEND", "agg")


def pytest_addoption(parser):
    parser.addoption(
        "--stress", type=int, default=1, help="run this many times more generated problems"
    )


@pytest.fixture
def stress(request):
    """The factor by which a property test multiplies its number of problems."""
    return request.config.getoption("--stress")
