"""knockon simulate: a table of units and their ties, with the true effects."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from knockon.cli import options
from knockon.cli.inputs import read_ties
from knockon.cli.output import tell
from knockon.errors import OptionError


def command(
    folder: Annotated[Path, Argument(help="Where to write units.csv and ties.csv.")],
    edges: Annotated[Path | None, Option(help="Simulate on these ties, not a new graph.")] = None,
    n: Annotated[int, Option(help="The number of units.")] = 800,
    ties: Annotated[int, Option(help="The ties that each new unit makes.")] = 2,
    max_degree: Annotated[int, Option(help="The most ties of one unit; 0 for no limit.")] = 5,
    process: Annotated[str, Option(help="paper, or scaled for graphs with hubs.")] = "paper",
    outcome: Annotated[str, Option(help="binary or continuous.")] = "binary",
    contagion: Annotated[float, Option(help="The pull of neighbours' outcomes.")] = 0.0,
    shared_shock: Annotated[float, Option(help="The sd of noise that neighbours share.")] = 0.0,
    policy: Annotated[float, Option(help="The chance of treatment to evaluate.")] = 0.7,
    baseline: Annotated[float, Option(help="The chance to compare it with.")] = 0.3,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files in the folder.")] = False,
    source: options.Source = None,
    target: options.Target = None,
    encoding: options.Encoding = "utf-8",
    seed: options.Seed = 0,
    output_format: options.Format = options.OutputFormat.table,
) -> None:
    """Simulate data on a network, and print the true effects."""
    import knockon as ko
    from knockon.data.replacing import check_outputs
    from knockon.files import csv_text

    paths = [folder / "units.csv", folder / "ties.csv"]
    if not overwrite and any(path.exists() for path in paths):
        raise OptionError(
            f"{str(folder)!r} already has units.csv or ties.csv. Name another folder, or set "
            "`overwrite`."
        )
    network = edges and read_ties(edges, source=source, target=target, encoding=encoding)
    graph: dict[str, Any] = {"n": n, "ties": ties, "max_degree": max_degree or None, "seed": seed}
    simulation = ko.simulate(
        network,
        **graph,
        process=process,
        outcome=outcome,
        contagion=contagion,
        shared_shock=shared_shock,
        policy=policy,
        baseline=baseline,
    )
    truth, tables = simulation.truth.reset_index(), [simulation.units, simulation.edges]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OptionError(f"Cannot make the folder {str(folder)!r}: {error.strerror}.") from None
    check_outputs(paths, [edges])
    for table, path in zip(tables, paths, strict=True):
        ko.write_table(table, path)
        tell(f"Wrote {path}")
    if output_format is options.OutputFormat.csv:
        print(csv_text(truth), end="")
    elif output_format is options.OutputFormat.json:
        print(truth.to_json(orient="records", indent=2))
    else:
        print(f"True effects of policy {policy:g} against {baseline:g}")
        print(truth.to_string(index=False, float_format="{:.3f}".format))
