"""Run DoubleML, DRDID, Matching, grf and sandwich on a simulated table, for figures.json.

`python -m tests.references.make_figures` installs each package apart from this project.
"""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import peer_python, peer_rscript, run_json
from tests.references.tables import people

HERE = Path(__file__).parent

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "people.csv"
        people().to_csv(path, index=False)
        figures = run_json(
            peer_python("doubleml", "doubleml==0.11.4"), HERE / "with_doubleml.py", path
        )
        figures |= run_json(peer_rscript(), HERE / "with_r.R", path)
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in figures.items()]
    (HERE / "figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
