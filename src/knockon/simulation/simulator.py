"""`simulate`: data on a network, with its true effects."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from knockon.arguments import checked, checked_class
from knockon.arrays import Floats
from knockon.data.network import Network, as_network, with_listed_ties
from knockon.data.ties import pattern
from knockon.errors import DataError, OptionError, require_choice, require_count
from knockon.simulation.graphs import preferential_attachment
from knockon.simulation.process import Process

_TRUTH_SAMPLE = 500_000  # units times draws
_DRAWS_AT_ONCE = 16


@checked_class
@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """One draw of a process on a fixed network."""

    network: Network
    policy: float
    baseline: float
    seed: int
    _process: Process
    _arms: dict[bytes, Floats] = field(default_factory=dict)  # shared between redraws

    @cached_property
    def units(self) -> pd.DataFrame:
        """Columns id, outcome, treated, x1, x2 and x3."""
        process, generator = self._process, np.random.default_rng([self.seed, 1])
        covariates = process.covariates(1, generator)
        treated = process.treatment(covariates, generator)
        index = process.outcome_field(covariates, treated, treated) + process.shock(1, generator)
        outcome = process.outcome(index, generator, noisy=True)[:, 0]
        return pd.DataFrame(
            {
                "id": self.network.nodes,
                "outcome": outcome.astype(int) if process.binary else outcome,
                "treated": treated[:, 0].astype(int),
                **{f"x{k + 1}": values[:, 0].astype(int) for k, values in enumerate(covariates)},
            }
        )

    @property
    def edges(self) -> pd.DataFrame:
        return self.network.edges()

    @property
    def roles(self) -> dict[str, Any]:
        """The keywords that name the columns, for an estimator."""
        names = {"outcome": "outcome", "treatment": "treated", "unit": "id"}
        return {**names, "covariates": ["x1", "x2", "x3"]}

    @property
    def truth(self) -> pd.Series:
        return self.true_effects(self.policy, self.baseline)

    def true_effects(self, policy: float | Floats, baseline: float | Floats) -> pd.Series:
        """Each term, by simulating the policies on fresh covariates; good to about 0.001.

        With contagion these are whole-network effects, and an arm that a policy of 0 or 1 never
        produces is NaN.

        Returns:
            A value for each of the five terms.

        Example:
            >>> truth = ko.simulate(n=200).true_effects(0.5, 0.1)
        """
        (untreated, treated, mean), (reference, _, reference_mean) = map(
            self._under, (policy, baseline)
        )
        effects = {
            "mean": mean,
            "direct": treated - untreated,
            "spillover": untreated - reference,
            "total": treated - reference,
            "overall": mean - reference_mean,
        }
        return pd.Series(effects, name="truth").rename_axis("term")

    def redraw(self, seed: int) -> "Simulation":
        """New units on the same network, with the same truth.

        Returns:
            Another simulation.

        Example:
            >>> units = ko.simulate(n=200).redraw(1).units
        """
        return replace(self, seed=seed)

    def __repr__(self) -> str:
        return f"Simulation({self.network.describe()}; seed {self.seed})"

    def _under(self, policy: float | Floats) -> Floats:
        """The mean outcome with own treatment 0, 1 and as drawn."""
        chance = _chances(policy)
        if len(chance) not in (1, len(self.network)):
            raise OptionError("`policy` and `baseline` need one probability, or one for each unit.")
        if chance.tobytes() not in self._arms:
            draws = -(-_TRUTH_SAMPLE * (4 if self._process.contagion else 1) // len(self.network))
            width = min(draws, _DRAWS_AT_ONCE)
            batches = [self._batch(chance, width, batch) for batch in range(-(-draws // width))]
            self._arms[chance.tobytes()] = np.mean(batches, axis=0)
        return self._arms[chance.tobytes()]

    def _batch(self, chance: Floats, draws: int, batch: int) -> list[float]:
        process, generator = self._process, np.random.default_rng([batch, 2])
        covariates = process.covariates(draws, generator)
        drawn = (generator.random(covariates[0].shape) < chance).astype(float)
        shock = process.shock(draws, generator) if process.binary else 0.0

        def means(own: Floats | float) -> Floats:
            index = process.outcome_field(covariates, own, drawn) + shock
            return process.outcome(index, generator, noisy=False)

        if not process.contagion:
            untreated, treated = means(0.0), means(1.0)
            mixed = chance * treated + (1 - chance) * untreated
            return [untreated.mean(), treated.mean(), mixed.mean()]
        outcome = means(drawn)
        arms = [
            np.average(outcome, weights=arm / odds) if odds.all() else np.nan
            for arm, odds in ((1 - drawn, 1 - chance), (drawn, chance))
        ]
        return [*arms, outcome.mean()]


@checked
def simulate(
    network: Any = None,
    *,
    n: int = 800,
    ties: int = 2,
    max_degree: int | None = 5,
    process: Literal["paper", "scaled"] = "paper",
    outcome: Literal["binary", "continuous"] = "binary",
    contagion: float = 0.0,
    shared_shock: float = 0.0,
    policy: float = 0.7,
    baseline: float = 0.3,
    seed: int = 0,
) -> Simulation:
    """Simulate confounded treatment and an outcome with spillover.

    Args:
        network: Any network, taken as unweighted and undirected. By default one is grown with
            `n`, `ties` and `max_degree`, as in `preferential_attachment`.
        process: "paper" is the design of Liu, Zhang and Tchetgen Tchetgen (2025). Its sums over
            neighbours saturate past a degree of about 10; "scaled" uses means, and suits any graph.
        contagion: The coefficient on neighbours' outcomes, each over the root of both degrees.
        shared_shock: The standard deviation of noise that neighbours share.
        policy, baseline: The chances of treatment that `.truth` compares.

    Returns:
        One draw of units on their network, with the true effects.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> units, truth = sim.units, sim.truth
    """
    require_choice("process", process, ("paper", "scaled"))
    require_choice("outcome", outcome, ("binary", "continuous"))
    require_count("seed", seed, least=0)
    for chosen in (policy, baseline):
        _chances(chosen)
    if network is None:
        network = preferential_attachment(n, ties, max_degree, seed=seed)
    network = with_listed_ties(as_network(network), "The simulated process")
    if network.tie_count == 0:
        raise DataError("The network has no ties.")
    graph = pattern(network.undirected())
    generating = Process(graph, process == "scaled", outcome == "binary", contagion, shared_shock)
    return Simulation(Network(network.nodes, graph), policy, baseline, seed, generating)


def _chances(policy: float | Floats) -> Floats:
    chance = np.reshape(policy, (-1, 1))
    if chance.dtype.kind not in "biuf" or not ((chance >= 0) & (chance <= 1)).all():
        raise OptionError("`policy` and `baseline` must be probabilities, from 0 to 1.")
    return chance.astype(float)
