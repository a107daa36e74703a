"""Compiled code has somewhere to go, even when nothing that numba would use is writable."""

import os
import subprocess
import sys

import numba
import pytest

from knockon.arguments import checked
from knockon.errors import KnockonError

SCRIPT = """
import os
import numba
os.access = lambda *_: {writable}
import knockon
print(numba.config.CACHE_DIR)
"""


def cache_folder(writable):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", SCRIPT.format(writable=writable)]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_a_scratch_folder_is_the_last_resort_and_is_removed():
    assert cache_folder(writable=True) == ""
    folder = cache_folder(writable=False)
    assert "knockon-" in folder
    assert not os.path.exists(folder)


def one():
    return 1


def test_a_damaged_cache_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_and_run = checked(lambda: numba.njit(cache=True)(one)())
    assert compile_and_run() == 1
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:20])
    with pytest.raises(KnockonError, match=r"compiled code in .* is damaged"):
        compile_and_run()
