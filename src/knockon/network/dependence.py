"""How far dependence between outcomes reaches, and so how wide the variance must look."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.errors import OptionError, require_choice
from knockon.inference.hac import NetworkHAC, NetworkRule
from knockon.inference.rings import map_ring_sums
from knockon.inference.rules import variance_rule
from knockon.inference.status import EXTRAPOLATED, Verdict
from knockon.inference.variance import VarianceRule
from knockon.network.setting import Setting

_SOURCES = 2000
_SEARCH_STEPS = 1e8
_EVIDENT = 4.0  # standard errors; nearby pairs overlap, so the usual two would cry wolf
_SUGGESTIVE = 3.0
_MATERIAL = 0.1  # of the variance that nearer pairs give
_MAX_PAIR_SHARE = 0.2  # of all pairs; past this the variance has too few degrees of freedom
_MAX_WIDENING, _STEPS_AHEAD = 6, 2


@dataclass(frozen=True)
class Correlogram:
    """Products of residuals at each distance from 0, on a sample of units."""

    contribution: Floats  # to the variance of their mean, relative to distance 0
    error: Floats  # of the contribution
    partners: Floats  # the mean number of units at that distance

    @classmethod
    def measure(
        cls, setting: Setting, residual: Floats, reach: int, groups: Ints | None = None
    ) -> "Correlogram":
        observed = setting.sample.observed
        centred = np.where(observed, residual - residual[observed].mean(), 0)
        centred /= np.sqrt(np.mean(centred[observed] ** 2)) or 1
        sources = np.flatnonzero(observed)
        affordable = np.clip(_SEARCH_STEPS // search_cost(setting, reach), 100, _SOURCES)
        sources = sources[:: -(-len(sources) // int(affordable))]
        batches = map_ring_sums(
            lambda units, sums: np.stack([centred[units, None] * sums[..., 0], sums[..., 1]]),
            setting.ties,
            np.column_stack([centred, observed]),
            reach,
            sources=sources,
            groups=groups,
            n_jobs=setting.n_jobs,
        )
        products, partners = np.concatenate(batches, axis=1)
        # A pair whose ends are both sources is counted twice.
        error = products.std(axis=0) * np.sqrt(1 / len(sources) + 1 / observed.sum())
        return cls(products.mean(axis=0), error, partners.mean(axis=0))

    def correlation(self, distance: int) -> float:
        return float(self.contribution[distance] / (self.partners[distance] or np.inf))

    def evident(self, distance: int, errors: float = _EVIDENT) -> bool:
        """Whether the pairs at this distance or more are correlated, beyond chance."""
        noise = np.linalg.norm(self.error[distance:])
        return bool(self.contribution[distance:].sum() > errors * noise)


def search_cost(setting: Setting, reach: int) -> float:
    """About how many ties a search from one unit follows."""
    ties, degree = setting.ties, np.diff(setting.ties.indptr).astype(float)
    return min(degree.mean() * (degree @ degree / ties.nnz) ** (reach - 1), ties.nnz)


class Dependence(NamedTuple):
    """A variance rule, and whether it looks far enough."""

    rule: VarianceRule
    notes: tuple[str, ...] = ()
    of_means: Verdict = Verdict()
    of_contrasts: Verdict = Verdict()


def choose_rule(
    setting: Setting, variance: Any, fitted: Floats, chances: Floats | None
) -> Dependence:
    """The rule asked for, or by default one widened until residuals are no longer correlated.

    `chances` are those of treatment given the covariates alone, or None under a known design.
    """
    clusters = setting.sample.clusters
    if setting.groups is not None and (
        variance == "independent" or isinstance(variance, NetworkHAC)
    ):
        raise OptionError(
            "With groups the variance is by group, or Conley's. Leave out `variance`."
        )
    if setting.groups is not None or setting.sample.vicinity is not None:
        return Dependence(variance_rule(setting.sample, n_jobs=setting.n_jobs))
    if not isinstance(variance, NetworkHAC | None):
        require_choice("variance", variance, ("network", "cluster", "independent"))
    if variance == "cluster" and clusters is None:
        raise OptionError("A cluster variance needs `cluster`, the column of clusters.")
    if variance == "independent" and setting.sample.cluster_name is not None:
        raise OptionError("An independent variance would ignore `cluster`. Give one or the other.")
    local = NetworkHAC(bandwidth=0 if variance in ("cluster", "independent") else None)
    rule = (variance if isinstance(variance, NetworkHAC) else local).on(
        setting.ties,
        None if variance == "independent" else clusters,
        radius=setting.steps,
        n_jobs=setting.n_jobs,
    )
    if variance not in (None, "network"):
        return Dependence(rule)
    start, residual = rule.bandwidth, setting.sample.outcome - fitted
    for distance in range(start + 1, start + _MAX_WIDENING + 2):
        # Correlation that fades slowly is slight at each step, and large in sum.
        ahead = _STEPS_AHEAD if distance > start + 1 else 0
        found = Correlogram.measure(setting, residual, distance + ahead, clusters)
        nearer, further = found.contribution[:distance].sum(), found.contribution[distance:].sum()
        if not found.evident(distance) or further < _MATERIAL * max(nearer, 1):
            break
        crowded = found.partners[: distance + 1].sum() > _MAX_PAIR_SHARE * len(setting)
        if crowded or distance > start + _MAX_WIDENING:
            return _beyond_reach(setting, rule, distance, chances)
        rule = replace(rule, bandwidth=distance)
    if rule.bandwidth == start:
        return Dependence(rule)
    note = (
        f"Residuals are correlated up to {rule.bandwidth} steps apart, so the variance looks that "
        "far. If whole villages or schools share shocks, name them with `cluster`."
    )
    # A field that fades this slowly may have parts too broad to show within one network.
    if rule.bandwidth > start + _STEPS_AHEAD and found.partners[-1] > found.partners.max() / 2:
        reason = (
            f"shocks reach {rule.bandwidth} steps, and broader ones would move every unit alike"
        )
        return Dependence(rule, (note,), Verdict(EXTRAPOLATED, reason))
    return Dependence(rule, (note,))


def _beyond_reach(
    setting: Setting, rule: NetworkRule, distance: int, chances: Floats | None
) -> Dependence:
    """Far shocks move a mean. They move a contrast only if treatment is correlated that far too."""
    verdict = Verdict(
        EXTRAPOLATED,
        f"residuals are still correlated {distance} steps apart, beyond the variance's reach",
    )
    note = "Name the groups that share shocks with `cluster`, or add covariates that explain them."
    if chances is not None:
        found = Correlogram.measure(setting, setting.sent - chances, distance, rule.clusters)
        if found.evident(2, _SUGGESTIVE):
            return Dependence(rule, (note,), verdict, verdict)
    return Dependence(rule, (note,), verdict)
