from importlib.util import find_spec

import pytest


def pytest_runtest_setup(item):
    if not find_spec("detectron2"):
        pytest.skip("needs detectron2, which comes from conda-forge")
