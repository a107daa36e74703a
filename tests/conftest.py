import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Workers that each used every core for their algebra would get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("KNOCKON_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def shared_data():
    """Gives the path of public data that is kept outside the project, or skips the test."""

    def find(relative):
        if not (SHARED / relative).exists():
            pytest.skip(f"public data {relative} is absent; set KNOCKON_DATA to its folder")
        return SHARED / relative

    return find


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Runs the command line in this process, and gives its exit code, output and messages."""
    from knockon.cli import main

    def run(*arguments):
        capsys.readouterr()  # what the test printed before is not the command's
        monkeypatch.setattr(sys, "argv", ["knockon", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run
