"""Reading large files, beside pandas and networkx; and the time to start."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import knockon as ko
from benchmarks.harness import best_time, markdown, publish, seconds

UNITS, TIES, SHEET_ROWS = 1_000_000, 5_000_000, 20_000


def save_files(folder):
    random = np.random.default_rng(0)
    ends = random.integers(0, UNITS, (TIES, 2))
    ties = pd.DataFrame(ends, columns=["source", "target"])
    ties.to_csv(folder / "ties.csv", index=False)
    ("h" + ties.astype("string")).to_csv(folder / "text-ties.csv", index=False)
    units = pd.DataFrame(random.normal(size=(UNITS, 10)).round(6)).add_prefix("x")
    units.insert(0, "id", np.arange(UNITS))
    units["region"] = random.choice(["north", "south", "east"], UNITS)
    units.to_csv(folder / "units.csv", index=False)
    units.to_csv(folder / "commas.csv", index=False, sep=";", decimal=",")
    units.head(SHEET_ROWS).to_excel(folder / "units.xlsx", index=False)


def networkx_graph(path):
    return nx.from_pandas_edgelist(pd.read_csv(path))


def compare(job, path, ours, peer_name, peer, repeats=7):
    our_time = best_time(partial(ours, path), max(repeats, 3))
    peer_time = best_time(partial(peer, path), repeats)
    return {
        "job": job,
        "knockon": seconds(our_time),
        "peer": peer_name,
        "peer's time": seconds(peer_time),
        "ratio": f"{peer_time / our_time:.2g}x",
    }


def reading(folder):
    graphs = ko.read_network, "pandas and networkx", networkx_graph, 1
    table = f"{UNITS:,} rows by 12 columns"
    with_commas = partial(pd.read_csv, sep=";", decimal=",")
    command, named = "The same, for a command that names 6", ["x3", "x5", "x7", "x9", "region"]
    as_a_command = partial(ko.read_table, columns=named, text_columns=["id"], others=False)
    some = partial(pd.read_csv, usecols=["id", *named])
    return [
        compare(f"{TIES:,} ties, numeric ids", folder / "ties.csv", *graphs),
        compare(f"{TIES:,} ties, text ids", folder / "text-ties.csv", *graphs),
        compare(f"CSV, {table}", folder / "units.csv", ko.read_table, "pandas", pd.read_csv),
        compare(command, folder / "units.csv", as_a_command, "pandas", pd.read_csv),
        compare(command, folder / "units.csv", as_a_command, "pandas with `usecols`", some),
        compare(
            "The same, decimal commas", folder / "commas.csv", ko.read_table, "pandas", with_commas
        ),
        compare(
            f"Excel, {SHEET_ROWS:,} rows",
            folder / "units.xlsx",
            ko.read_table,
            "pandas",
            pd.read_excel,
        ),
    ]


def starting():
    commands = {
        "`import knockon`": ["-c", "import knockon"],
        "`knockon --help`": ["-m", "knockon", "--help"],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    return [
        {
            "in a new process": name,
            "time": seconds(best_time(partial(run, [sys.executable, *words]))),
        }
        for name, words in commands.items()
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        save_files(Path(folder))
        rows = reading(Path(folder))
    publish(
        "benchmarks",
        "tables",
        "## Reading files and starting up",
        "From the file to a table, or to a network ready for use. pandas is told the separator and "
        "decimal mark, and makes none of the [checks](files.md) that `read_table` makes.",
        markdown(rows),
        markdown(starting()),
        "Command: `python -m benchmarks.speed.tables`.",
    )


if __name__ == "__main__":
    main()
