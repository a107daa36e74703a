"""Compiled code has somewhere to go, even when nothing that numba would use is writable."""

import os
import subprocess
import sys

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
