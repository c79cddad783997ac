"""What the packages import is declared, and what is declared is pinned."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [
    ROOT / each for each in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]
EXTRAS = [line for lines in PROJECT["project"]["optional-dependencies"].values() for line in lines]
DECLARED = {
    canonicalize_name(each.name): each
    for each in map(Requirement, [*PROJECT["project"]["dependencies"], *EXTRAS])
    if each.name != "lupi"
}


def imported():
    for file in (file for package in PACKAGES for file in package.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    # pydantic fixes the version of its core.
    ours = {package.name for package in PACKAGES} | {"pydantic_core"}
    providers = packages_distributions()
    undeclared = [
        module
        for module in set(imported()) - ours - sys.stdlib_module_names
        if not DECLARED.keys() & set(map(canonicalize_name, providers.get(module, [module])))
    ]
    assert undeclared == []


def test_every_dependency_has_a_lower_bound_that_its_pin_meets():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line and not line.startswith("#"))
    pins = {canonicalize_name(name): version.split()[0] for name, version in pins.items()}
    for name, requirement in DECLARED.items():
        assert ">=" in str(requirement.specifier) and pins[name] in requirement.specifier, name
