"""Known designs: how an experiment assigned its treatment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from knockon.arguments import checked_class
from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import group_codes, probabilities
from knockon.data.sample import Sample
from knockon.data.ties import Cliques, Ties
from knockon.errors import DataError, OptionError, listing

Draw: TypeAlias = Callable[[np.random.Generator], Flags]

_IMPLAUSIBLE = 6  # standard deviations of the number treated
_DRAWS_COMPARED = 200


@dataclass(frozen=True, eq=False)
class Lots:
    """What was assigned whole, units or clusters, and how: permuted, by coins, or by `draw`."""

    owners: Ints  # each unit's lot
    treated: Floats
    expected: Floats
    strata: Ints | None = None  # within which the lots were permuted
    draw: Callable[[int, np.random.Generator], Floats] | None = None  # a row for each assignment

    @classmethod
    def permuted(cls, owners: Ints, treated: Floats, strata: Ints) -> "Lots":
        strata = np.unique(strata, return_inverse=True)[1]
        return cls(owners, treated, _stratum_shares(treated, strata), strata)

    def given(self, fixed: Flags) -> "Lots":
        """The other lots, once these keep their treatment. A `draw` must already respect that."""
        free, draw = np.flatnonzero(~fixed), self.draw
        if self.strata is not None:
            return self.permuted(free, self.treated[free], self.strata[free])
        narrowed = draw and (lambda count, generator: draw(count, generator)[:, free])
        return Lots(free, self.treated[free], self.expected[free], draw=narrowed)


class Design(ABC):
    """A randomisation that can be run again. Pass one as `treatment_model`."""

    @abstractmethod
    def sampler(self, sample: Sample) -> Draw:
        """A function that draws one assignment, with an entry for each row of the sample."""

    def clusters(self, sample: Sample) -> Ints | None:
        """Codes of the groups that were assigned together, if there were any."""
        return None

    def lots(self, sample: Sample) -> Lots | None:
        """The design in a form that can be redrawn in part, if it has one."""
        return None

    def applied_to(self, sample: Sample) -> Sample:
        """The sample with each unit's chance, and the design's clusters unless it has its own."""
        if not sample.binary_treatment:
            raise OptionError(
                f"A design assigns two arms, and {sample.treatment_name!r} has more values."
            )
        clusters = self.clusters(sample) if sample.clusters is None else sample.clusters
        return replace(sample, chance=self.probabilities(sample), clusters=clusters)

    def applied_without_network(self, sample: Sample) -> Sample:
        """The same, for an estimator that compares the treated with the rest."""
        return self.applied_to(sample)

    def probabilities(self, sample: Sample) -> Floats:
        """Each row's chance of treatment, by simulation unless a design knows better."""
        draw, generator, draws = self.sampler(sample), np.random.default_rng(0), 5000
        treated = np.zeros(len(sample))
        for _ in range(draws):
            treated += draw(generator)
        return treated / draws


@checked_class
@dataclass(frozen=True)
class Bernoulli(Design):
    """An independent coin for each unit. `probability` is a number, or a column of them.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.ipw(sim.units, **sim.roles, treatment_model=ko.Bernoulli(0.55))
    """

    probability: float | str

    def __post_init__(self) -> None:
        if not isinstance(self.probability, str):
            _require_chance(self.probability)

    def probabilities(self, sample: Sample) -> Floats:
        chance = self._stated(sample)
        surplus, variance = (sample.treatment - chance).sum(), chance @ (1 - chance)
        # The extra unit allows for the long tail of a small count.
        if abs(surplus) > _IMPLAUSIBLE * (np.sqrt(variance) + 1):
            raise DataError(
                f"The design would treat about {chance.mean():.1%} of the units, but "
                f"{sample.treatment.mean():.1%} were treated, which chance cannot explain. Check "
                "the probability and whether rows were lost. Complete randomisation takes the "
                "share from the data."
            )
        return chance

    def lots(self, sample: Sample) -> Lots:
        return Lots(np.arange(len(sample)), sample.treatment, self.probabilities(sample))

    def _stated(self, sample: Sample) -> Floats:
        if not isinstance(self.probability, str):
            return np.full(len(sample), float(self.probability))
        series = sample.column(self.probability, "probability")
        chance = probabilities(series, "probability")
        impossible = int((chance == 1 - sample.treatment).sum())
        if impossible:
            raise DataError(
                f"{impossible:,} units have a treatment that column {self.probability!r} gives no "
                "chance. Check that it holds each unit's probability of being treated."
            )
        return chance

    def sampler(self, sample: Sample) -> Draw:
        chance = self.probabilities(sample)
        return lambda generator: generator.random(len(chance)) < chance


@checked_class
@dataclass(frozen=True)
class CompleteRandomization(Design):
    """A fixed number treated, the number observed: in all, or within each of `strata`.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> design = ko.CompleteRandomization(strata="x1")
        >>> fit = ko.ipw(sim.units, **sim.roles, treatment_model=design)
    """

    strata: str | None = None

    def probabilities(self, sample: Sample) -> Floats:
        return _stratum_shares(sample.treatment, strata_codes(sample, self.strata))

    def lots(self, sample: Sample) -> Lots:
        strata = strata_codes(sample, self.strata)
        return Lots.permuted(np.arange(len(sample)), sample.treatment, strata)

    def sampler(self, sample: Sample) -> Draw:
        return shuffler(sample.treatment == 1, strata_codes(sample, self.strata))


@checked_class
@dataclass(frozen=True)
class ClusterRandomization(Design):
    """Whole clusters treated: by a coin of this `probability`, or else in the number observed.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> units = sim.units.eval("village = id // 10").eval("treated = village % 2")
        >>> fit = ko.ipw(units, **sim.roles, treatment_model=ko.ClusterRandomization("village"))
    """

    cluster: str
    probability: float | None = None
    strata: str | None = None

    def __post_init__(self) -> None:
        if self.probability is not None:
            _require_chance(self.probability)
            if self.strata is not None:
                raise OptionError("Give strata or a probability, not both: coins ignore strata.")

    def clusters(self, sample: Sample) -> Ints:
        return group_codes(sample.column(self.cluster, "cluster"), "cluster")[0]

    def probabilities(self, sample: Sample) -> Floats:
        treated, strata = self.by_cluster(sample)
        if self.probability is not None:
            return np.full(len(sample), self.probability)
        return _stratum_shares(treated, strata)[self.clusters(sample)]

    def sampler(self, sample: Sample) -> Draw:
        clusters, chance = self.clusters(sample), self.probability
        treated, strata = self.by_cluster(sample)
        if chance is not None:
            return lambda generator: (generator.random(len(treated)) < chance)[clusters]
        shuffle = shuffler(treated == 1, strata)
        return lambda generator: shuffle(generator)[clusters]

    def lots(self, sample: Sample) -> Lots:
        treated, strata = self.by_cluster(sample)
        if self.probability is None:
            return Lots.permuted(self.clusters(sample), treated, strata)
        return Lots(self.clusters(sample), treated, np.full(len(treated), self.probability))

    def by_cluster(self, sample: Sample) -> tuple[Floats, Ints]:
        """Each cluster's treatment and stratum."""
        strata = strata_codes(sample, self.strata)
        asked, otherwise = (
            (sample, self.cluster, self.clusters(sample)),
            "were not assigned as whole clusters",
        )
        treated = per_cluster(*asked, sample.treatment_name, sample.treatment, otherwise)
        return treated, per_cluster(*asked, self.strata, strata, otherwise)


@checked_class
@dataclass(frozen=True)
class CustomDesign(Design):
    """Your own randomisation: `draw(table, generator)` gives a 1 or 0 for each row of `table`.

    The table has your columns, but its rows may come in another order.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> design = ko.CustomDesign(lambda table, generator: generator.random(len(table)) < 0.55)
        >>> fit = ko.ipw(sim.units, **sim.roles, treatment_model=design)
    """

    draw: Callable[[pd.DataFrame, np.random.Generator], Any]
    cluster: str | None = None

    def __repr__(self) -> str:
        return f"CustomDesign({getattr(self.draw, '__name__', 'draw')}, cluster={self.cluster!r})"

    def clusters(self, sample: Sample) -> Ints | None:
        return None if self.cluster is None else ClusterRandomization(self.cluster).clusters(sample)

    def probabilities(self, sample: Sample) -> Floats:
        chance, clusters = super().probabilities(sample), self.clusters(sample)
        check, likely = (
            partial(require_resemblance, self.sampler(sample), sample.treatment),
            chance > chance.mean(),
        )
        check("the number treated", np.sum)
        check("the number treated of those that it favours", lambda treated: treated @ likely)
        if clusters is not None:
            check(
                "the number of pairs in a cluster that differ", discordant_pairs(Cliques(clusters))
            )
        return chance

    def sampler(self, sample: Sample) -> Draw:
        def checked(generator: np.random.Generator) -> Flags:
            drawn = np.asarray(self.draw(sample.frame, generator))
            if drawn.shape != (len(sample),) or not ((drawn == 0) | (drawn == 1)).all():
                raise OptionError(
                    f"The design must draw a 1 or 0 for each of {len(sample):,} rows, but gave "
                    f"shape {drawn.shape} with values {listing(np.unique(drawn))}."
                )
            return drawn == 1

        return checked


def per_cluster(
    sample: Sample, column: str, clusters: Ints, name: str | None, values: Floats, otherwise: str
) -> Floats:
    """Each cluster's one value of the column `name`."""
    found = np.empty(clusters.max() + 1, dtype=values.dtype)
    found[clusters[::-1]] = values[::-1]
    if (mixed := values != found[clusters]).any():
        labels = sample.column(column, "cluster")[mixed].unique()
        raise DataError(
            f"Column {name!r} varies within {column!r} {listing(labels)}, so those {otherwise}. "
            "Check the design."
        )
    return found


def require_resemblance(
    draw: Draw, treatment: Floats, what: str, statistic: Callable[[Floats], float]
) -> None:
    """Refuse a design whose draws are, by this `statistic`, nothing like the treatment given."""
    generator = np.random.default_rng(1)
    drawn = np.array([statistic(1.0 * draw(generator)) for _ in range(_DRAWS_COMPARED)])
    given, slack = statistic(treatment), _IMPLAUSIBLE / 2 * drawn.std() + 1
    if not drawn.min() - slack <= given <= drawn.max() + slack:
        raise DataError(
            f"The design's draws do not resemble the treatment given: {what} is {given:,.0f}, and "
            f"in {_DRAWS_COMPARED} draws {drawn.min():,.0f} to {drawn.max():,.0f}. The function "
            "must repeat the real assignment, and read each row's columns, not its position."
        )


def discordant_pairs(ties: Ties) -> Callable[[Floats], float]:
    """Few tied units differ in treatment if it was given to neighbourhoods, whatever its share."""
    return lambda treated: (1 - treated) @ (ties @ treated)


def shuffler(treated: Flags, strata: Ints) -> Draw:
    """A function that permutes an assignment within strata."""
    order = np.lexsort((treated, strata))
    arms, blocks = treated[order], strata[order]
    if blocks[0] == blocks[-1]:
        return lambda generator: generator.permutation(arms)

    def shuffle(generator: np.random.Generator) -> Flags:
        drawn = np.empty_like(arms)
        drawn[order] = arms[np.argsort(blocks + generator.random(len(arms)))]
        return drawn

    return shuffle


def strata_codes(sample: Sample, name: str | None) -> Ints:
    if name is None:
        return np.zeros(len(sample), dtype=np.int64)
    return group_codes(sample.column(name, "strata"), "strata")[0]


def _stratum_shares(treated: Floats, strata: Ints) -> Floats:
    return (np.bincount(strata, treated) / np.bincount(strata))[strata]


def _require_chance(probability: float) -> None:
    if not 0 < probability < 1:
        raise OptionError(f"A design's probability must lie between 0 and 1, not {probability}.")
