"""Policies: the chance of treatment that each unit would have."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TypeAlias

import numpy as np

from knockon.arrays import Floats
from knockon.data.columns import probabilities
from knockon.data.ties import Cliques
from knockon.errors import OptionError, listing, require_count
from knockon.inference.support import FEWEST_EFFECTIVE
from knockon.models.saturation import Saturations
from knockon.network.setting import Setting

MAX_POLICIES = 200
_AMPLE_UNITS = 50
_ROUNDED = 0.005  # so that 0.33 finds a third

PolicyChoice: TypeAlias = float | str | Sequence[float | str] | None


@dataclass(frozen=True)
class Policy:
    label: float | str  # the probability, or the name of its column
    by_unit: Floats | None = field(default=None, compare=False)
    level: int | None = None  # restricts the policy to draws at this level of an exposure mapping
    realised: float | None = None  # the share that a design's saturation in fact treated

    @property
    def probability(self) -> Floats | float:
        if self.by_unit is not None:
            return self.by_unit
        return float(self.label) if self.realised is None else self.realised

    def __str__(self) -> str:
        return f"{self.label:.3g}" if self.by_unit is None else repr(self.label)

    def halved(self) -> "Policy":
        if self.by_unit is None:
            return Policy(float(self.label) / 2)
        return Policy(f"half of {self.label}", self.by_unit / 2)

    def draws(self, size: int, count: int, generator: np.random.Generator) -> Floats:
        """Assignments under the policy, one to a column."""
        chance = np.reshape(self.probability, (-1, 1))
        return (generator.random((size, count)) < chance).astype(np.float64)


def choose_policies(
    setting: Setting,
    policy: PolicyChoice,
    baseline: PolicyChoice,
    *,
    by_cluster: bool = False,
    by_level: bool = False,
) -> tuple[list[Policy], list[Policy]]:
    """The policies and baselines asked for: by default the observed share, and half of that.

    `by_level` says that weights match a level of exposure, which a dense graph does not thin out.
    """
    if (run := setting.saturations) is not None:
        # A saturation of 1 has no untreated units, so the next one is asked about too.
        highest = run.values[1:][-2 if run.values[-1] == 1 else -1 :].tolist() or run.values[0]
        policy = highest if policy is None else policy
        baseline = run.values[0] if baseline is None else baseline
    observed = Policy(1.0 if by_cluster else float(setting.sent.mean()))
    policies = [observed] if policy is None else _parse(setting, policy, "policy")
    if baseline is not None:
        return policies, _parse(setting, baseline, "baseline")
    if by_cluster:
        return policies, [Policy(0.0)]
    first = policies[0] if len(policies) == 1 else observed
    return policies, [first.halved() if by_level else _within_reach(setting, first)]


def _within_reach(setting: Setting, policy: Policy) -> Policy:
    """Half of the policy; or where few units were so exposed, the usual share less its spread."""
    half, share = policy.halved(), setting.sent.mean()
    if policy.by_unit is not None:
        return half
    if setting.groups is not None:
        return _within_groups(setting.groups, setting.sent, policy)
    neighbours = max(np.median(setting.reach_size), 1)
    # A small network has fewer units to spare, and so goes less than a whole spread.
    affordable = np.clip(np.log(len(setting) * (1 - share) / (2 * FEWEST_EFFECTIVE)), 0.2, 1)
    spread = np.sqrt(affordable * share * (1 - share) / neighbours)
    # The log of the mean squared weight, for a unit with that many neighbours.
    thinning = neighbours * np.log1p((share - half.probability) ** 2 / (share * (1 - share)))
    effective = len(setting) * (1 - share) * np.exp(-thinning)
    nearer = float(np.round(share - spread, 1 - int(np.floor(np.log10(spread)))))
    better = effective < _AMPLE_UNITS and half.probability < nearer < policy.probability
    return Policy(nearer) if better else half


def _within_groups(groups: Cliques, sent: Floats, policy: Policy) -> Policy:
    """Half of the policy; or the groups' lower quartile, if few were treated as little as that."""
    shares = np.bincount(groups.codes, sent) / groups.sizes
    low, nearer = np.quantile(shares[groups.codes], [0.15, 0.25])
    nearer = round(float(nearer), 1 - int(np.floor(np.log10(shares.std() or 1))))
    far = policy.probability / 2 < low and nearer < policy.probability
    return Policy(nearer) if far else policy.halved()


def _parse(setting: Setting, choice: PolicyChoice, option: str) -> list[Policy]:
    values = np.atleast_1d(np.asarray(choice, dtype=object)).tolist()
    if len(values) > MAX_POLICIES and len(values) == len(setting):
        raise OptionError(f"For a `{option}` that varies by unit, give the name of its column.")
    require_count(f"The number of values of {option}", len(values), most=MAX_POLICIES)
    policies = []
    for value in values:
        if (run := setting.by_saturation) is not None:
            policies.append(_saturation(run, value, option))
        elif isinstance(value, str) and (value in setting.sample.frame or not value.endswith("%")):
            series = setting.sample.column(value, option)
            policies.append(Policy(value, probabilities(series, option)))
        elif isinstance(value, Real) and 0 <= float(value) <= 1:
            policies.append(Policy(float(value)))
        else:
            raise OptionError(
                f"`{option}` must be a probability from 0 to 1, or a column of them, not {value!r}."
            )
    return list(dict.fromkeys(policies))


def _saturation(run: Saturations, value: object, option: str) -> Policy:
    gaps = np.abs(run.values - float(value)) if isinstance(value, Real) else np.ones(1)
    if not gaps.min() < _ROUNDED:
        raise OptionError(
            f"`{option}` must be among the design's saturations, {listing(run.values, 20)}, not "
            f"{value!r}."
        )
    return Policy(float(run.values[gaps.argmin()]), realised=float(run.shares[gaps.argmin()]))
