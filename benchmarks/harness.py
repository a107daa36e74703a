"""What benchmarks and studies share: peers' environments, timers, and the docs that they fill.

Run one module with `python -m benchmarks.speed.network`, or all with `python -m benchmarks`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPTS = ROOT / "benchmarks" / "peers"  # these run in the peers' environments
DATA = Path(os.environ.get("KNOCKON_DATA", ROOT.parent / "shared" / "data"))
PEERS = Path(os.environ.get("KNOCKON_PEERS", Path.home() / ".cache" / "knockon-peers"))
R_PACKAGES = ("r-grf", "r-matching", "r-drdid", "r-dbarts", "r-fixest")


def peer_python(name, *requirements):
    """The interpreter of an environment that holds one peer, made on first use."""
    home = PEERS / name
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "-q", *requirements], check=True)
        (home / "ready").touch()
    return home / "bin" / "python"


def peer_rscript(name="r", packages=R_PACKAGES):
    """Rscript in an environment that holds these packages and jsonlite, from conda-forge."""
    home = PEERS / name
    if not home.exists():
        conda = shutil.which("micromamba") or shutil.which("conda")
        create = [conda, "create", "-y", "-p", home, "-c", "conda-forge"]
        subprocess.run([*create, *packages, "r-jsonlite"], check=True)
    return home / "bin" / "Rscript"


def run_json(*command):
    """Run a program whose last line of output is JSON."""
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def best_time(job, repeats=3):
    """The shortest of several wall-clock times, in seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


def peak_megabytes():
    """The most memory that this process has held (Linux)."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def markdown(rows):
    """A table from a list of dictionaries with the same keys."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page, section, *blocks):
    """Print Markdown blocks, and put them in their marked section of docs/<page>.md."""
    path = ROOT / "docs" / f"{page}.md"
    start, end = f"<!-- {section} -->", f"<!-- end {section} -->"
    body = "\n\n".join([start, *(block.strip() for block in blocks), end])
    print(body)
    before, found, rest = path.read_text().partition(start)
    path.write_text(before + body + rest.partition(end)[2] if found else f"{before}\n{body}\n")
