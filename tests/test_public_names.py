"""What editors, type checkers and `help()` see."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import knockon as ko

# These take knockon's own objects, so users do not call them.
INNER = {"NetworkHAC.on", "ClusterRandomization.by_cluster"}


def documented():
    """Every public function, class that users build, and method that has a docstring."""
    for name in ko.__all__:
        thing = getattr(ko, name)
        if inspect.isfunction(thing):
            yield name, thing
        elif inspect.isclass(thing) and not issubclass(thing, Exception):
            if not issubclass(thing, ko.Result | ko.Network | ko.Simulation | ko.RolloutSimulation):
                yield name, thing
            for method in vars(thing):
                member, full = getattr(thing, method, None), f"{name}.{method}"
                public = not method.startswith(("_", "set_")) and full not in INNER
                if public and inspect.isroutine(member) and callable(member) and member.__doc__:
                    yield full, member


DOCUMENTED = dict(documented())


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_has_its_returns_and_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(DOCUMENTED[name])
    assert inspect.isclass(DOCUMENTED[name]) or "\nReturns:\n" in text
    example = doctest.DocTestParser().get_doctest(text, {"ko": ko, "np": np, "pd": pd}, name, "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_relatives_of_aipw_show_its_signature():
    for relative in (ko.ipw, ko.regression_adjustment, ko.partial_linear):
        assert inspect.signature(relative) == inspect.signature(ko.aipw)


def test_no_two_classes_share_a_name():
    files = Path(ko.__file__).parent.rglob("*.py")
    names = [n for file in files for n in re.findall(r"(?m)^class (\w+)", file.read_text("utf-8"))]
    assert len(names) > 100
    assert {name for name in names if names.count(name) > 1} == set()
