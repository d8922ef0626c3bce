"""Every example in a docstring runs, and the API reference has every public name."""

import doctest
import re
from importlib import import_module
from pkgutil import resolve_name

import pytest
from helpers import ROOT

import agents
import polar_env
from polar_env.model.components import REGISTRIES

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path.read_text()
    for package in ("polar_env", "agents")
    for path in sorted((ROOT / package).rglob("*.py"))
}
REFERENCE = [
    name for page in (ROOT / "docs" / "api").glob("*.rst") for name in re.findall(r"auto\w+:: (\S+)", page.read_text())
]


@pytest.mark.parametrize("module", [module for module, source in SOURCES.items() if ">>> " in source])
def test_examples_run(module, monkeypatch):
    monkeypatch.setattr("polar_env.model.plugins._LOADED", {})  # Some examples register components.
    for registry in REGISTRIES:
        monkeypatch.setattr(registry, "entries", dict(registry.entries))
    outcome = doctest.testmod(import_module(module), verbose=False, optionflags=doctest.ELLIPSIS)
    assert (outcome.failed, outcome.attempted) == (0, SOURCES[module].count(">>> "))


@pytest.mark.parametrize("package", [polar_env, agents], ids=lambda package: package.__name__)
def test_the_reference_has_every_exported_name(package):
    constants = re.findall(r"`(\w+\.[A-Z_]+)`", (ROOT / "docs" / "api.md").read_text())
    assert {f"{package.__name__}.{name}" for name in package.__all__} <= {*REFERENCE, *constants}


def test_the_reference_has_every_name_that_the_manual_imports():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md") if page.stem != "contributing")
    imports = re.findall(r"^from ((?:polar_env|agents)\S*) import (.+)$", manual, re.MULTILINE)
    documented = list(map(resolve_name, REFERENCE))
    names = [f"{module}.{name}" for module, names in imports for name in names.split(", ")]
    assert [name for name in names if resolve_name(name) not in documented] == []


def test_everything_in_the_reference_has_an_example():
    assert [name for name in REFERENCE if ">>> " not in (resolve_name(name).__doc__ or "")] == []
