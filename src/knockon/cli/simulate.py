"""knockon simulate: a table of units and their ties, with the true effects."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import knockon as ko
from knockon.cli.options import Overwrite, Ties
from knockon.cli.output import OutputFormat, print_csv
from knockon.data.replacing import check_outputs, user_path
from knockon.errors import OptionError

_OF_ONE_PERIOD = "ties process outcome contagion shared_shock policy baseline"


class SimulateCommand(Ties):
    """Simulate data on a network, and print the true effects."""

    folder: Annotated[Path, Argument(help="Where to write units.csv and ties.csv.")]
    edges: Annotated[Path | None, Option(help="Simulate on these ties, not a new graph.")] = None
    n: Annotated[int, Option(help="The number of units.")] = 800
    ties: Annotated[int, Option(help="The ties that each new unit makes.")] = 2
    max_degree: Annotated[int, Option(help="The most ties of one unit; 0 for no limit.")] = 5
    process: Annotated[str, Option(help="paper, or scaled for graphs with hubs.")] = "paper"
    outcome: Annotated[str, Option(help="binary or continuous.")] = "binary"
    contagion: Annotated[float, Option(help="The coefficient of neighbours' outcomes.")] = 0.0
    shared_shock: Annotated[float, Option(help="The sd of noise that neighbours share.")] = 0.0
    policy: Annotated[float, Option(help="The chance of treatment to evaluate.")] = 0.7
    baseline: Annotated[float, Option(help="The chance to compare it with.")] = 0.3
    periods: Annotated[int | None, Option(help="Simulate a rollout over this many periods.")] = None
    overwrite: Overwrite = False

    def run(self) -> None:
        folder = user_path(self.folder)
        name, paths = repr(str(self.folder)), [folder / "units.csv", folder / "ties.csv"]
        if not self.overwrite and any(path.exists() for path in paths):
            raise OptionError(
                f"{name} already has units.csv or ties.csv. Name another, or set `overwrite`."
            )
        if folder.exists():
            check_outputs(paths, [self.edges])
        if self.edges is not None:
            self.unused("n ties max_degree", "with `edges`")
        network = self.read_ties(self.edges)
        if self.periods is None:
            settings = self.given(f"n {_OF_ONE_PERIOD} seed")
            simulation = ko.simulate(network, max_degree=self.max_degree or None, **settings)
            units, ties, truth = simulation.units, simulation.edges, simulation.truth.reset_index()
            heading = f"True effects of policy {self.policy:g} against {self.baseline:g}"
        else:
            self.unused(f"{_OF_ONE_PERIOD} max_degree", "with `periods`")
            rollout = ko.simulate_rollout(network, n=self.n, periods=self.periods, seed=self.seed)
            units, ties, truth = rollout.panel, rollout.network.edges(), rollout.truth.reset_index()
            heading = "True effects of the rollout"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OptionError(f"Cannot make the folder {name}: {error.strerror}.") from None
        for table, path in zip([units, ties], paths, strict=True):
            self.write(table, path)
        if self.output_format is OutputFormat.csv:
            print_csv(truth)
        elif self.output_format is OutputFormat.json:
            print(truth.to_json(orient="records", indent=2), flush=True)
        else:
            print(heading)
            print(truth.to_string(index=False, float_format="{:.3f}".format), flush=True)
