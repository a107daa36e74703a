"""The tables behind the diagnostic plots."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from knockon.arrays import Floats, ratio
from knockon.inference.hac import NetworkRule, kernel_weights
from knockon.network.dependence import Correlogram, search_cost
from knockon.network.estimands import Arm, policy_estimands
from knockon.network.estimator import Estimator
from knockon.network.policies import Policy
from knockon.network.setting import Setting, Stream
from knockon.results import plots
from knockon.results.effects import Diagnostic

CAPTIONS = {
    "map": "Units, treatment and exposure",
    "weights": "The weights of each arm",
    "overlap": "Exposures observed, and those that each policy needs",
    "balance": "Covariate balance, own and neighbours'",
    "dependence": "Correlation of residuals by distance",
    "bandwidth": "Standard errors by bandwidth",
}
_SHARE_BINS = np.linspace(-0.05, 1.05, 12)
_MAX_PAIRS = 2e8  # bounds the time that looking past the bandwidth may take


def network_diagnostics(
    estimator: Estimator, population: Floats, policy: Policy, baseline: Policy
) -> dict[str, Diagnostic]:
    asked = estimator, population, policy, baseline
    found, rule = map_diagnostic(estimator.exposure.setting), estimator.rule
    if isinstance(rule, NetworkRule):
        dependence, bandwidth = (
            partial(_dependence, rule, estimator),
            partial(_bandwidth, rule, *asked),
        )
        found["dependence"] = Diagnostic(dependence, plots.network.plot_dependence)
        found["bandwidth"] = Diagnostic(bandwidth, plots.network.plot_bandwidth)
    if estimator.weighting is not None:
        found["weights"] = Diagnostic(partial(_weights, *asked), plots.balance.plot_weights)
        found["overlap"] = Diagnostic(partial(_overlap, *asked), plots.network.plot_overlap)
    return found


def map_diagnostic(setting: Setting) -> dict[str, Diagnostic]:
    """For places: where each unit is, its treatment, and the share of its neighbours treated."""
    if (places := setting.network.places) is None:
        return {}
    axes = ("longitude", "latitude") if places.points.geographic else ("x", "y")

    def table() -> pd.DataFrame:
        share = setting.treated_in_reach / np.where(setting.reach_size, setting.reach_size, np.nan)
        columns = dict(zip(axes, places.points.coordinates.T, strict=True))
        found = {"treated": setting.sent == 1, "treated_share": share}
        return pd.DataFrame({"unit": setting.network.nodes, **columns, **found})

    return {"map": Diagnostic(table, plots.network.plot_map)}


def _weights(
    estimator: Estimator, population: Floats, policy: Policy, baseline: Policy
) -> pd.DataFrame:
    """Each unit that an arm uses, with weights that average 1 over the population."""
    ids, size, tables = estimator.exposure.setting.network.nodes, np.count_nonzero(population), []
    for arm in dict.fromkeys(Arm(own, chosen) for chosen in (policy, baseline) for own in (0, 1)):
        if (weights := estimator.arm_weights(arm, population)) is not None:
            columns = {"unit": ids, "weight": weights.values * size, "capped": weights.capped}
            tables.append(pd.DataFrame({"arm": arm.label(estimator.exposure), **columns}))
    return pd.concat([rows[rows["weight"] > 0] for rows in tables], ignore_index=True)


def _overlap(
    estimator: Estimator, population: Floats, policy: Policy, baseline: Policy
) -> pd.DataFrame:
    """The share of units at each share of treated neighbours."""
    setting = estimator.exposure.setting
    counted = (population > 0) & (setting.reach_size > 0)
    draws = max(1, 100_000 // len(setting))
    treated = setting.sample.treatment == 1
    sources = {
        "observed, untreated": (setting.sent[:, None], counted & ~treated),
        "observed, treated": (setting.sent[:, None], counted & treated),
        **{
            f"{name} {chosen}": (
                chosen.draws(len(setting), draws, setting.generator(Stream.OVERLAP_PLOT)),
                counted,
            )
            for name, chosen in (("policy", policy), ("baseline", baseline))
        },
    }
    columns = {"treated_share": (_SHARE_BINS[1:] - 0.05).round(1)}
    for name, (assignments, units) in sources.items():
        shares = ratio(setting.reach @ assignments, setting.reach_size[:, None])[units]
        columns[name] = np.histogram(shares, _SHARE_BINS)[0] / max(shares.size, 1)
    return pd.DataFrame(columns)


def _dependence(rule: NetworkRule, estimator: Estimator) -> pd.DataFrame:
    reach = _affordable_reach(rule, estimator.exposure.setting)
    found = Correlogram.measure(estimator.exposure.setting, estimator.residual, reach)
    distances = np.flatnonzero(found.partners > 0)[1:]
    return pd.DataFrame(
        {
            "distance": distances,
            "correlation": (found.contribution[distances] / found.partners[distances]),
            "std_error": found.error[distances] / found.partners[distances],
        }
    )


def _bandwidth(
    used: NetworkRule, estimator: Estimator, population: Floats, policy: Policy, baseline: Policy
) -> pd.DataFrame:
    """The plain sum over pairs, without the floor and small-sample factor of the reported error."""
    estimands = list(policy_estimands([policy], [baseline]))
    influence = estimator.estimate(estimands, population).estimates.influence
    rule = replace(used, bandwidth=_affordable_reach(used, estimator.exposure.setting))
    products = rule.by_distance(influence)
    rows = []
    for bandwidth in range(rule.bandwidth + 1):
        variances = kernel_weights(rule.kernel, bandwidth) @ products[: bandwidth + 1]
        rows += [
            {
                "term": estimand.term,
                "bandwidth": bandwidth,
                "std_error": np.sqrt(variance) if variance > 0 else np.nan,
                "used": bandwidth == used.bandwidth,
            }
            for estimand, variance in zip(estimands, variances, strict=True)
        ]
    return pd.DataFrame(rows)


def _affordable_reach(rule: NetworkRule, setting: Setting) -> int:
    reach = max(rule.bandwidth, 1)
    for further in (reach + 2, reach + 1):
        if len(setting) * search_cost(setting, further) < _MAX_PAIRS:
            return further
    return reach
