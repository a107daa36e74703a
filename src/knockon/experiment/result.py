"""A chosen design, with its assignment and its power; and the effect that an experiment found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from knockon.arguments import check_passed_on
from knockon.arrays import Floats, Ints
from knockon.data.network import Network
from knockon.data.sample import Sample
from knockon.errors import LimitError, OptionError, listing, require_count
from knockon.experiment.analysis.known import EXPECTED_SPILLOVER, STRATUM, as_run
from knockon.experiment.analysis.scorer import ClusterScorer
from knockon.experiment.planning import inputs, wording
from knockon.experiment.planning.blocks import Blocks, stratify_clusters
from knockon.experiment.planning.criterion import Candidate, Criterion, coarsen
from knockon.experiment.planning.power import plan_rehearsal
from knockon.models.assignment import Design, Draw, Lots
from knockon.results import plots
from knockon.results.base import Result
from knockon.results.tabulation import tabulate
from knockon.results.weighted import WeightedEffects

MOST_UNITS_DRAWN = 3000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClusterDesign(Result, Design):
    """What `causal_clustering` returns. It also serves as a known `treatment_model`."""

    verdict: str  # which to randomise: "cluster" or "individual"
    flip_spillover: float  # clusters beat individual randomisation above this spillover
    lower_bound: float | None  # no clustering's objective is below this; from the sdp solver
    _units: inputs.Units
    _unit_name: str
    _id_parts: pd.DataFrame | None = None  # the columns of an id that has several
    _criterion: Criterion
    _chosen: Candidate
    _cluster_names: pd.Index | None
    _rivals: Mapping[str, Candidate]
    _levels: tuple[Candidate, ...]
    _spillover_stated: bool
    _seed: int

    @property
    def labels(self) -> pd.Series:
        """Each unit's cluster, by id."""
        codes, names = self._chosen.labels, self._cluster_names
        values = codes.astype(np.int64) if names is None else names[codes]
        return pd.Series(values, self._units.ids.rename(self._unit_name), name="cluster")

    @property
    def n_clusters(self) -> int:
        return self._chosen.count

    @property
    def xi(self) -> float:
        """The value of xi that gave these clusters."""
        return self._chosen.xi

    @property
    def objective(self) -> float:
        """xi * S + b^2."""
        return self.xi * self._chosen.size_term + self._chosen.cut_share**2

    @property
    def finding(self) -> str:
        return wording.verdict(
            self.verdict, self.tidy(), self.flip_spillover, self._spillover_stated
        )

    def tidy(self) -> pd.DataFrame:
        """The chosen clusters, individual randomisation and each of `compare`, scored alike.

        Returns:
            A row for each design, with its bias, standard error and `rmse`.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> scores = design.tidy()
        """
        ours = {"chosen": self._chosen, "individual": self._criterion.individuals()}
        return self._scores([*ours.items(), *self._rivals.items()])

    def score(self, labels: Any, name: str = "yours") -> pd.DataFrame:
        """`tidy()` with a row for another clustering, given as a Series or dict by id.

        Returns:
            That table.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> scores = design.score({unit: unit // 10 for unit in range(300)})
        """
        codes, _ = self._units.clustering(labels, "cluster")
        theirs = self._criterion.expect(codes, levels=self._levels)
        return pd.concat([self.tidy(), self._scores([(name, theirs)])], ignore_index=True)

    def frontier(self) -> pd.DataFrame:
        """The best clusterings found from individuals up to a few large clusters.

        Returns:
            A row for each, scored as in `tidy()`.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> frontier = design.frontier()
        """
        levels = self._levels or coarsen(self._criterion, self._seed)
        table = self._scores([("", level) for level in levels]).drop(columns="design")
        return table.assign(xi=[level.xi for level in levels])

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Designs": wording.shown_scores(self.tidy())}

    def assign(
        self, seed: int = 0, *, share: float | None = None, stratify: str | None = "size"
    ) -> pd.DataFrame:
        """Draw the assignment: a row for each unit, with its cluster, stratum and treatment.

        `stratify` is "size", "pre_outcome" or None. If a spillover was stated, a further column
        holds how far contact with the other arm is expected to move each unit's outcome.

        Returns:
            A table to keep: `cluster_effect` reads its columns.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> assignment = design.assign(seed=1)
        """
        require_count("seed", seed, least=0)
        ids = self.labels.index.to_frame() if self._id_parts is None else self._id_parts
        for name in ids.columns.intersection(["cluster", STRATUM, "treatment", EXPECTED_SPILLOVER]):
            raise OptionError(f"The assignment has its own {name!r}. Rename the ids.")
        codes, blocks = self._chosen.labels, self._blocks(share, stratify)
        # The extra entry keeps this stream apart from a simulation that uses the same seed.
        treatment = blocks.draw(np.random.default_rng([seed, len(codes)]))[codes].astype(np.int64)
        table = ids.reset_index(drop=True).assign(cluster=self.labels.array)
        table[STRATUM], table["treatment"] = blocks.strata[codes], treatment
        if self._spillover_stated:
            leak = self._criterion.objective.leak(treatment)
            table[EXPECTED_SPILLOVER] = self._criterion.spillovers[-1] * np.abs(leak)
        return table

    def power(self, effect: float, **options: Any) -> float:
        """The chance that `cluster_effect`'s interval leaves out zero, at this overall effect.

        Args:
            effect: The effect of treating everyone against no one, spillover included.
            **options: `allowance` says how the analysis allows for spillover: "estimated" from
                the network (the default), "stated" as a bound, or "none". `explained` is the
                share of variance that covariates will remove. `steps` and `level` are as in
                `cluster_effect`; `share`, `stratify` and `seed` as in `assign`. `spillover`,
                `outcome_sd`, `correlation` and `feedback` replace the design's own.

        Returns:
            A probability.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> power = design.power(1.5, allowance="stated")
        """
        size = abs(inputs.number("effect", effect, -np.inf))
        lows, highs = self._interval_ends(**options)
        return float(np.mean((lows + size > 0) | (highs + size < 0)))

    def minimum_detectable_effect(self, power: float = 0.8, **options: Any) -> float:
        """The smallest overall effect that is found with this `power`. Options are as there.

        Returns:
            An effect, in the outcome's units.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> least = design.minimum_detectable_effect(0.9, allowance="stated")
        """
        power = inputs.number("power", power, high=1)
        lows, _ = self._interval_ends(**options)
        return float(np.quantile(-lows, power, method="inverted_cdf"))

    def plot(self) -> "plots.Figure":
        """The frontier between bias and variance, with each scored design on it.

        Returns:
            A matplotlib figure.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> figure = design.plot()
        """
        units = "" if self._spillover_stated else " (outcome standard deviations)"
        return plots.design.plot_frontier(self.frontier(), self.tidy(), units)

    def plot_clusters(self) -> "plots.Figure":
        """The network, coloured by cluster.

        Returns:
            A matplotlib figure.

        Example:
            >>> ties = ko.preferential_attachment(300)
            >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
            >>> figure = design.plot_clusters()
        """
        objective = self._criterion.objective
        if objective.units > MOST_UNITS_DRAWN:
            raise LimitError(
                f"Clusters can be drawn for up to {MOST_UNITS_DRAWN:,} units, and there are "
                f"{objective.units:,}. Use plot() for the frontier."
            )
        return plots.design.plot_clusters(objective.mean_shares, self._chosen.labels)

    def figures(self) -> dict[str, "plots.Figure"]:
        figures = {"Bias against variance": self.plot()}
        if len(self._units.ids) <= MOST_UNITS_DRAWN:
            figures["The clusters"] = self.plot_clusters()
        return figures

    def sampler(self, sample: Sample) -> Draw:
        design, labelled = as_run(sample, self.labels, self._chosen.labels, self._blocks().strata)
        return design.sampler(labelled)

    def probabilities(self, sample: Sample) -> Floats:
        design, labelled = as_run(sample, self.labels, self._chosen.labels, self._blocks().strata)
        return design.probabilities(labelled)

    def lots(self, sample: Sample) -> Lots:
        design, labelled = as_run(sample, self.labels, self._chosen.labels, self._blocks().strata)
        return design.lots(labelled)

    def clusters(self, sample: Sample) -> Ints | None:
        design, labelled = as_run(sample, self.labels, self._chosen.labels, self._blocks().strata)
        return None if self._chosen.individual else design.clusters(labelled)

    def _blocks(self, share: float | None = None, stratify: str | None = "size") -> Blocks:
        share = self._criterion.share if share is None else inputs.number("share", share, high=1)
        return stratify_clusters(
            self._chosen.labels, self._criterion.noise, share, stratify, self._seed
        )

    def _interval_ends(
        self,
        *,
        share: float | None = None,
        stratify: str | None = "size",
        seed: int = 0,
        **analysis: Any,
    ) -> Floats:
        blocks = self._blocks(share, stratify)
        stated = self._spillover_stated
        require_count("seed", seed, least=0)
        check_passed_on("power", analysis, plan_rehearsal)
        rehearsal = plan_rehearsal(self._criterion, self._chosen, blocks, stated, **analysis)
        return rehearsal.interval_ends(np.random.default_rng(seed))

    def _scores(self, named: list[tuple[str, Candidate]]) -> pd.DataFrame:
        spillover, rows = self._criterion.spillover, []
        for name, candidate in named:
            bias = spillover * candidate.bias
            variance = candidate.variance + spillover**2 * candidate.spillover_variance
            rows.append(
                {
                    "design": name,
                    "clusters": candidate.count,
                    "effective_clusters": 1 / candidate.size_term,
                    "largest": int(np.bincount(candidate.labels).max()),
                    "cut_share": candidate.cut_share,
                    "bias": bias,
                    "std_error": variance**0.5,
                    "rmse": (variance + bias**2) ** 0.5,
                    "objective": self.xi * candidate.size_term + candidate.cut_share**2,
                }
            )
        return pd.DataFrame(rows)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClusterEffects(WeightedEffects):
    """What `cluster_effect` returns. A figure that was not asked for, or has no meaning, is NaN."""

    degrees_of_freedom: float
    unwidened: tuple[float, float]  # the cluster-robust interval, with no room for spillover
    corrected: tuple[float, float]  # the estimate with no contact between arms, and its std error
    spillover_p_value: float

    @classmethod
    def _describe(
        cls, scorer: ClusterScorer, metric: str, ties: Network | None, test: Callable[..., float]
    ) -> Self:
        found = tabulate(scorer)
        _, scored = found.batches[0]
        run, plain, contact, corrected, allowance = scored.details or scorer.analyse(
            scorer.population
        )
        facts = {"adjusted for": listing(scorer.sample.covariates.names, most=8) or "nothing"}
        if scorer.strata is not None:
            facts["strata"] = f"{scorer.strata.max() + 1:,}, within which the arms are compared"
        singly = run.labels.max() + 1 == len(run.labels)
        assigned = f"{'Units' if singly else 'Whole clusters'} were assigned at random."
        p_value = np.nan
        if ties is not None and contact is not None:
            facts["network"] = (
                f"{ties.describe()}; {contact.crossing / 2:.1%} of ties join the arms"
            )
            p_value = test(contact, run.outcome, run.covariates)
        if not np.isnan(p_value):
            facts["spillover test"] = f"p = {p_value:.3f} for no spillover between clusters"
        return cls._of(
            scorer,
            f"Effect in {'an' if singly else 'a cluster'} experiment",
            found=found,
            facts=facts,
            meanings={"overall": "Everyone treated, against no one."},
            assumptions=(assigned, allowance.assumption),
            outcome_name=metric,
            degrees_of_freedom=plain.freedom,
            unwidened=tuple(map(float, plain.interval(scorer.level)[:2])),
            corrected=(corrected.estimate, corrected.std_error) if corrected else (np.nan, np.nan),
            spillover_p_value=p_value,
        )
