"""Two-stage designs: groups draw a saturation, and then their units a treatment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.arguments import checked_class
from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import group_codes, probabilities
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError
from knockon.models.assignment import Design, Draw, per_cluster, shuffler, strata_codes

MAX_SATURATIONS = 20


@dataclass(frozen=True, eq=False)
class Saturations:
    """A two-stage design as it fell. Arrays have an entry for each group, but for `groups`."""

    name: str  # of the column
    values: Floats  # the design's saturations, rising
    groups: Ints  # of each unit
    levels: Ints  # which of `values`
    strata: Ints
    sizes: Ints
    treated: Floats

    @cached_property
    def chances(self) -> Floats:
        """Of each saturation, with a row for each stratum."""
        counts = np.zeros((self.strata.max() + 1, len(self.values)))
        np.add.at(counts, (self.strata, self.levels), 1)
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def shares(self) -> Floats:
        """The share that each saturation in fact treated, which need not be the nominal one."""
        return np.bincount(self.levels, self.treated) / np.bincount(self.levels, self.sizes)

    @property
    def of_units(self) -> Floats:
        return self.values[self.levels[self.groups]]

    def log_probability(self, treatment: Floats) -> Floats:
        """Of each unit's saturation, and of its own treatment given its group's count."""
        share = (self.treated / self.sizes)[self.groups]
        first_stage = self.chances[self.strata, self.levels][self.groups]
        return np.log(first_stage * np.where(treatment == 1, share, 1 - share))

    def __str__(self) -> str:
        parts = zip(self.values, np.bincount(self.levels), self.shares, strict=True)
        return ", ".join(
            f"{s:g} ({count:,} groups, {share:.0%} treated)" for s, count, share in parts
        )


@checked_class
@dataclass(frozen=True)
class TwoStage(Design):
    """Each `group` drew the share in the column `saturation`, and then treated that many at random.

    With `strata`, saturations were drawn within each of those.

    Example:
        >>> people = pd.DataFrame({"id": range(800)}).eval("village = id // 20")
        >>> table = ko.saturation_design(people, group="village", saturations=[0.25, 0.75]).assign()
        >>> table["y"] = np.random.default_rng(0).normal(table["saturation"])
        >>> villages = ko.Network.from_groups(table, "id", "village")
        >>> roles = {"outcome": "y", "treatment": "treatment", "covariates": [], "unit": "id"}
        >>> design = ko.TwoStage("village", "saturation")
        >>> fit = ko.aaipw(table, villages, **roles, treatment_model=design)
    """

    group: str
    saturation: str
    strata: str | None = None

    def clusters(self, sample: Sample) -> Ints:
        return group_codes(sample.column(self.group, "group"), "group")[0]

    def applied_without_network(self, sample: Sample) -> Sample:
        raise OptionError(
            "In a two-stage design the treated have more treated neighbours than the rest, so "
            "comparing the two mixes the direct effect with spillover. Use ko.aaipw, with "
            f"ko.Network.from_groups on {self.group!r}."
        )

    def probabilities(self, sample: Sample) -> Floats:
        run = self.as_run(sample)
        return (run.chances @ run.shares)[run.strata[run.groups]]

    def sampler(self, sample: Sample) -> Draw:
        run = self.as_run(sample)
        shuffle = shuffler(run.levels, run.strata)
        return lambda generator: treat_within(run.groups, run.shares[shuffle(generator)], generator)

    def as_run(self, sample: Sample) -> Saturations:
        groups = self.clusters(sample)
        nominal = probabilities(sample.column(self.saturation, "saturation"), "saturation")
        columns = {
            self.saturation: nominal.round(9),
            self.strata: strata_codes(sample, self.strata),
        }
        by_group, strata = (
            per_cluster(sample, self.group, groups, *each, "were not given one saturation")
            for each in columns.items()
        )
        values, levels = np.unique(by_group, return_inverse=True)
        if len(values) > MAX_SATURATIONS:
            raise DataError(
                f"Column {self.saturation!r} has {len(values):,} values, and a design may have "
                f"{MAX_SATURATIONS}. Give the saturations that were assigned, not the shares that "
                "were reached; or leave the treatment model to be fitted."
            )
        counts = np.bincount(groups), np.bincount(groups, sample.treatment)
        run = Saturations(self.saturation, values, groups, levels, strata, *counts)
        if not run.chances.all():
            raise DataError(
                f"Some strata of {self.strata!r} lack a saturation, so its groups are unlike the "
                "others. Merge those strata."
            )
        if wrong := np.count_nonzero(nominal == 1 - sample.treatment):
            raise DataError(
                f"{wrong:,} units have a treatment that a saturation of 0 or 1 rules out. If "
                f"{sample.treatment_name!r} is what they took, name what they were assigned as "
                "`instrument`."
            )
        return run


def treat_within(groups: Ints, shares: Floats, generator: np.random.Generator) -> Flags:
    """That share of each group, at random. A count that is not whole is rounded at random."""
    sizes = np.bincount(groups)
    counts = np.floor(shares * sizes + generator.random(len(sizes)))
    places = np.empty(len(groups))
    places[np.argsort(groups + generator.random(len(groups)))] = np.arange(len(groups))
    return places - (sizes.cumsum() - sizes)[groups] < counts[groups]
