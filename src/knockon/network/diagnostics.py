"""The tables behind the diagnostic plots."""

from dataclasses import replace

import numpy as np
import pandas as pd

from knockon.data.network import with_values
from knockon.errors import require_choice
from knockon.inference.hac import kernel_weights
from knockon.network.dependence import Correlogram, search_cost
from knockon.network.estimands import Arm, policy_estimands
from knockon.network.policies import Policy
from knockon.network.propensity.weights import ArmWeights
from knockon.network.scores import Estimator
from knockon.network.setting import per_neighbour

CAPTIONS = {
    "weights": "The weights of each arm",
    "overlap": "Exposures observed, and those that each policy needs",
    "balance": "Covariate balance, own and neighbours'",
    "dependence": "Correlation of residuals by distance",
    "bandwidth": "Standard errors by bandwidth",
}
_SHARE_BINS = np.linspace(-0.05, 1.05, 12)
_MAX_PAIRS = 2e8  # bounds the time that looking past the bandwidth may take


def available(estimator: Estimator) -> list[str]:
    return list(CAPTIONS)[0 if estimator.weighting is not None else 3 :]


def table(kind: str, estimator: Estimator, policy: Policy, baseline: Policy) -> pd.DataFrame:
    require_choice("kind", kind, available(estimator))
    if kind == "overlap":
        return _overlap(estimator, policy, baseline)
    if kind == "dependence":
        return _dependence(estimator)
    if kind == "bandwidth":
        return _bandwidth(estimator, policy, baseline)
    arms = [Arm(own, chosen) for chosen in (policy, baseline) for own in (0, 1)]
    weighted = {
        (arm.own, arm.label(estimator.exposure)): weights
        for arm in arms
        if (weights := estimator.arm_weights(arm, estimator.population)) is not None
    }
    return _weights(estimator, weighted) if kind == "weights" else _balance(estimator, weighted)


def _weights(estimator: Estimator, arms: dict[tuple[int, str], ArmWeights]) -> pd.DataFrame:
    """Each unit that an arm uses, with weights that average 1 over the population."""
    ids, size = estimator.exposure.setting.network.nodes, np.count_nonzero(estimator.population)
    tables = [
        pd.DataFrame({"arm": label, "unit": ids, "weight": w.values * size, "capped": w.capped})
        for (_, label), w in arms.items()
    ]
    return pd.concat([rows[rows["weight"] > 0] for rows in tables], ignore_index=True)


def _overlap(estimator: Estimator, policy: Policy, baseline: Policy) -> pd.DataFrame:
    """The share of units at each share of treated neighbours."""
    setting = estimator.exposure.setting
    counted = (estimator.population > 0) & (setting.reach_size > 0)
    draws = max(1, 100_000 // len(setting))
    treated = setting.sample.treatment == 1
    sources = {
        "observed, untreated": (setting.sent[:, None], counted & ~treated),
        "observed, treated": (setting.sent[:, None], counted & treated),
        **{
            f"{name} {chosen}": (chosen.draws(len(setting), draws, setting.generator(8)), counted)
            for name, chosen in (("policy", policy), ("baseline", baseline))
        },
    }
    columns = {"treated_share": (_SHARE_BINS[1:] - 0.05).round(1)}
    for name, (assignments, units) in sources.items():
        shares = per_neighbour(setting.reach @ assignments, setting.reach_size[:, None])[units]
        columns[name] = np.histogram(shares, _SHARE_BINS)[0] / max(shares.size, 1)
    return pd.DataFrame(columns)


def _balance(estimator: Estimator, arms: dict[tuple[int, str], ArmWeights]) -> pd.DataFrame:
    """Each arm's distance from the population, in sd, before and after weighting."""
    setting, population = estimator.exposure.setting, estimator.population
    own = setting.sample.covariates.expand(scaled=False)
    degree = setting.ring_sizes[:, 0]
    averaging = with_values(
        setting.rings[0], setting.rings[0].data / np.repeat(degree, setting.network.degree)
    )
    names = [*own.names, *(f"neighbours' {name}" for name in own.names), "degree"]
    centred = own.values - own.values.mean(axis=0)
    values = np.column_stack([centred, averaging @ centred, degree])
    values -= np.average(values, axis=0, weights=population)
    spread = np.sqrt(np.average(values**2, axis=0, weights=population))
    values /= np.where(spread > 1e-12, spread, np.inf)
    tables = []
    for (treatment, label), weights in arms.items():
        plain = population * (setting.sample.treatment == treatment)
        before, after = (w @ values / (w.sum() or np.nan) for w in (plain, weights.values))
        tables.append(
            pd.DataFrame({"arm": label, "covariate": names, "before": before, "after": after})
        )
    return pd.concat(tables, ignore_index=True)


def _dependence(estimator: Estimator) -> pd.DataFrame:
    reach = _affordable_reach(estimator)
    found = Correlogram.measure(estimator.exposure.setting, estimator.residual, reach)
    distances = np.flatnonzero(found.partners > 0)[1:]
    return pd.DataFrame(
        {
            "distance": distances,
            "correlation": (found.contribution[distances] / found.partners[distances]),
            "std_error": found.error[distances] / found.partners[distances],
        }
    )


def _bandwidth(estimator: Estimator, policy: Policy, baseline: Policy) -> pd.DataFrame:
    """The plain sum over pairs, without the floor and small-sample factor of the reported error."""
    estimands = list(policy_estimands([policy], [baseline]))
    influence = estimator.estimate(estimands, estimator.population).influence
    rule = replace(estimator.rule, bandwidth=_affordable_reach(estimator))
    products = rule.by_distance(influence)
    rows = []
    for bandwidth in range(rule.bandwidth + 1):
        variances = kernel_weights(rule.kernel, bandwidth) @ products[: bandwidth + 1]
        rows += [
            {
                "term": estimand.term,
                "bandwidth": bandwidth,
                "std_error": np.sqrt(variance) if variance > 0 else np.nan,
                "used": bandwidth == estimator.rule.bandwidth,
            }
            for estimand, variance in zip(estimands, variances, strict=True)
        ]
    return pd.DataFrame(rows)


def _affordable_reach(estimator: Estimator) -> int:
    setting, reach = estimator.exposure.setting, max(estimator.rule.bandwidth, 1)
    for further in (reach + 2, reach + 1):
        if len(setting) * search_cost(setting, further) < _MAX_PAIRS:
            return further
    return reach
