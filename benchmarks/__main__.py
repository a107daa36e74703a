"""Rerun every speed benchmark, or with `studies` every study, and rewrite their pages in docs/."""

import pkgutil
import subprocess
import sys

from benchmarks.harness import ROOT

folder = sys.argv[1] if len(sys.argv) > 1 else "speed"
for module in pkgutil.iter_modules([ROOT / "benchmarks" / folder]):
    subprocess.run(
        [sys.executable, "-m", f"benchmarks.{folder}.{module.name}"], cwd=ROOT, check=True
    )
