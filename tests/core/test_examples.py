import doctest
import pkgutil
from importlib import import_module

import pytest

import lupi_core

NAMES = [module.name for module in pkgutil.walk_packages(lupi_core.__path__, "lupi_core.")]


@pytest.mark.parametrize("name", NAMES)
def test_the_docstrings_examples_run(name):
    assert not doctest.testmod(import_module(name)).failed
