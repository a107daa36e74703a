"""Exposure: what it is about the others' treatment that the weights match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy.special import gammaln

from knockon.arguments import checked_class
from knockon.arrays import Flags, Floats, Ints, ratio
from knockon.data.ties import Ties, compact, with_values
from knockon.errors import OptionError, require_choice
from knockon.models.saturation import Saturations
from knockon.network.policies import Policy
from knockon.network.setting import Setting

MAX_CLASSES = 8  # with more kinds of neighbour, counting within kinds gains nothing
MAX_LEVELS = 20
_AMPLE_GROUPS = 50

Mapper: TypeAlias = Callable[[Ints, Ints], Any]


@checked_class
@dataclass(frozen=True)
class Threshold:
    """An exposure mapping: whether at least this share of a unit's neighbours is treated.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles, exposure=ko.Threshold(0.5))
    """

    share: float

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise OptionError(f"A threshold must be above 0 and at most 1, not {self.share}.")

    def __call__(self, treated: Ints, degree: Ints) -> pd.Categorical:
        names = [f"under {self.share:.0%} treated", f"{self.share:.0%} or more treated"]
        above = ratio(treated, degree) >= self.share
        return pd.Categorical.from_codes(above.astype(int), names)


def any_treated(treated: Ints, degree: Ints) -> pd.Categorical:
    return pd.Categorical.from_codes((treated > 0).astype(int), ["none treated", "any treated"])


@dataclass(frozen=True, eq=False)
class Levels:
    """A mapping, as a table from count to level for each degree."""

    names: tuple[str, ...]  # the first is the level with no neighbour treated
    starts: Ints  # where each unit's table starts
    table: Ints

    @classmethod
    def tabulate(cls, mapper: Mapper, degrees: Ints, which: Ints) -> "Levels":
        starts, owner, counts = count_grid(degrees)
        usage = (
            "An exposure function takes two arrays, the number of treated neighbours and the "
            "degree, and must give a level for each entry, degree 0 included."
        )
        try:
            with np.errstate(divide="ignore", invalid="ignore"):  # a share of no neighbours
                values = mapper(counts, degrees[owner])
        except (TypeError, ValueError) as error:
            raise OptionError(f"{usage} This one failed: {error}") from error
        if np.shape(values) != counts.shape or pd.isna(values).any():
            raise OptionError(usage)
        # From the highest degree's table first, so that levels come in order of the count.
        names = pd.unique(pd.Series(values).iloc[np.r_[starts[-1] : len(counts), : starts[-1]]])
        if not 2 <= len(names) <= MAX_LEVELS:
            raise OptionError(
                f"An exposure mapping needs 2 to {MAX_LEVELS} levels, but has {len(names):,}."
            )
        table = pd.Index(names).get_indexer(values).astype(np.int64)
        return cls(tuple(map(str, names)), starts[which], table)

    def of(self, units: Ints | slice, counts: Floats) -> Ints:
        return self.table[self.starts[units] + counts.astype(np.int64)]

    def attainable(self, level: int) -> Flags:
        starts, which = np.unique(self.starts, return_inverse=True)
        return np.logical_or.reduceat(self.table == level, starts)[which]


@dataclass(frozen=True, eq=False)
class Exposure:
    """Counts within classes of interchangeable neighbours, the whole vector, or a level."""

    setting: Setting
    classes: Ints  # for each entry of `setting.reach`; groups have one class, and one entry
    whole_vector: bool = False
    levels: Levels | None = None

    @classmethod
    def of_counts(cls, setting: Setting) -> "Exposure":
        return cls(setting, np.zeros(1 if setting.groups else setting.reach.nnz, dtype=np.int8))

    @classmethod
    def choose(cls, setting: Setting, choice: Any, policies: Sequence[Policy]) -> "Exposure":
        one_class = cls.of_counts(setting).classes
        if setting.by_saturation is not None:
            if choice != "count":
                raise OptionError("Exposure is the group's saturation here. Leave out `exposure`.")
            return SaturationExposure(setting, one_class)
        if not callable(choice):
            require_choice("exposure", choice, ("count", "full", "any"))
        if callable(choice) or choice == "any":
            mapper = choice if callable(choice) else any_treated
            return cls(setting, one_class, levels=Levels.tabulate(mapper, *setting.degrees))
        if setting.groups is not None:
            aimed = any(policy.by_unit is not None for policy in policies)
            return cls(setting, one_class, whole_vector=aimed or choice == "full")
        classes = None if choice == "full" else _classes(setting, policies)
        return cls(setting, one_class if classes is None else classes, classes is None)

    @property
    def rings(self) -> tuple[Ties, ...]:
        """The sums of treatment that the outcome model sees. A mapping sees only the count."""
        return self.setting.rings if self.levels is None else (self.setting.reach,)

    @property
    def ring_sizes(self) -> Floats:
        return self.setting.ring_sizes if self.levels is None else self.setting.reach_size[:, None]

    @property
    def level_names(self) -> tuple[str, ...]:
        """Where the outcome model takes exposure as a category."""
        return () if self.levels is None else self.levels.names

    def level_of(self, units: Ints, treated: Floats) -> Ints:
        return treated.astype(np.int64) if self.levels is None else self.levels.of(units, treated)

    @cached_property
    def smoothing(self) -> float:
        """The correlation that a policy is given between two treatments in one group.

        Coins all but fix the share in a large group, and few groups have just that share. So the
        share varies, by as much as brings half of the groups, or 50, to bear on a typical policy.
        """
        groups, sent = self.setting.groups, self.setting.sent
        if groups is None or self.whole_vector or self.levels is not None:
            return 0.0
        shares, overall = np.bincount(groups.codes, sent) / groups.sizes, sent.mean()
        wanted = np.sqrt(0.5) * min(_AMPLE_GROUPS / len(shares), 0.5)
        variance = wanted**2 * np.average((shares - overall) ** 2, weights=groups.sizes)
        return max(variance / (overall * (1 - overall)) - len(shares) / len(sent), 0.0)

    @property
    def description(self) -> str:
        if self.levels is not None:
            return "neighbours' level: " + ", ".join(self.levels.names)
        if self.whole_vector:
            return "which neighbours are treated"
        kinds = self.classes.max() + 1
        within = f" of each of {kinds} kinds" if kinds > 1 else ""
        return f"the number of treated neighbours{within}"

    def treated(self, assignments: Floats) -> Floats:
        """Each ring's treated total, on the last axis, for one assignment or a column of each."""
        return np.stack([ring @ assignments for ring in self.rings], axis=-1)

    def can_weight(self, policy: Policy) -> bool:
        """Whether the policy treats alike the neighbours that are counted together."""
        if policy.by_unit is None or self.whole_vector or self.levels is not None:
            return True
        if self.setting.groups is not None:
            return False
        chances = pd.Series(policy.by_unit[self.setting.reach.indices])
        return bool((chances.groupby(self.classes).nunique() == 1).all())

    @cached_property
    def log_arrangements(self) -> Floats:
        """The log of the number of treatment vectors with each unit's observed counts."""
        setting = self.setting
        if self.whole_vector:
            return np.zeros(len(setting))
        if not self.classes.any():
            return log_choose(setting.reach_size, setting.treated_in_reach)
        total = np.zeros(len(setting))
        for kind in range(self.classes.max() + 1):
            members = with_values(setting.reach, (self.classes == kind).astype(np.int64))
            total += log_choose(members.sum(axis=1), members @ setting.sent.astype(np.int64))
        return total


@dataclass(frozen=True, eq=False)
class SaturationExposure(Exposure):
    """The saturation that a unit's group drew, which models see as its `treated_share`."""

    smoothing = 0.0
    description = "the saturation of the unit's group"

    @property
    def run(self) -> Saturations:
        return cast(Saturations, self.setting.by_saturation)

    @property
    def ring_sizes(self) -> Floats:
        return np.broadcast_to(1.0, (len(self.setting), 1))

    @property
    def level_names(self) -> tuple[str, ...]:
        return tuple(f"{value:g}" for value in self.run.values)

    def level_of(self, units: Ints, treated: Floats) -> Ints:
        return np.searchsorted(self.run.values, treated)

    def treated(self, assignments: Floats) -> Floats:
        return self.run.of_units[:, None]


def count_grid(sizes: Ints) -> tuple[Ints, Ints, Ints]:
    """Every count from 0 to each size, end to end: where each run starts, its owner, the count."""
    starts = np.cumsum(sizes + 1) - (sizes + 1)
    owner = np.repeat(np.arange(len(sizes)), sizes + 1)
    return starts, owner, np.arange(len(owner)) - starts[owner]


def log_choose(sizes: Ints, counts: Ints) -> Floats:
    log_factorial = gammaln(np.arange(sizes.max() + 1) + 1)
    return log_factorial[sizes] - log_factorial[counts] - log_factorial[sizes - counts]


def _classes(setting: Setting, policies: Sequence[Policy]) -> Ints | None:
    """Split neighbours by ring, tie weight and policy; None if that leaves too many kinds."""
    reach = setting.reach
    keys = [policy.by_unit[reach.indices] for policy in policies if policy.by_unit is not None]
    if len(setting.rings) > 1 or setting.network.weighted:
        # Each ring's weights are moved below those of the nearer ones.
        step = 1 + max(ring.data.max(initial=0) for ring in setting.rings)
        marked = (
            with_values(ring, ring.data - far * step) for far, ring in enumerate(setting.rings)
        )
        keys.append(compact(sum(marked)).data)
    classes = np.zeros(reach.nnz, dtype=np.int64)
    for key in keys:
        codes, distinct = pd.factorize(key, sort=True)
        classes, kinds = pd.factorize(classes * len(distinct) - codes, sort=True)
        if len(kinds) > MAX_CLASSES:
            return None
    return classes.astype(np.int8)
