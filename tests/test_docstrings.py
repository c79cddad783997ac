"""Every example in a docstring runs, and prints what it says."""

import doctest
from importlib import import_module

import pytest

from tests.interface import modules_with


@pytest.mark.parametrize("module", list(modules_with(">>> ")))
def test_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module), verbose=False)
    assert attempted and not failed
