"""What a result says about its data, its weights and their limits."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.covariates import Covariates
from knockon.errors import listing
from knockon.network.estimands import Arm, Estimand
from knockon.network.policies import Policy
from knockon.network.propensity.model import Propensity
from knockon.network.propensity.weights import (
    MAX_CAPPED_SHARE,
    MIN_EFFECTIVE_UNITS,
    MIN_MEAN_WEIGHT,
)
from knockon.network.scores import Estimates, Estimator
from knockon.results.effects import EXTRAPOLATED, NO_INTERVAL, SOUND, WITHHELD

POLICY_GRID = np.linspace(0, 1, 21).round(2)
_SUSPECT_MEAN_WEIGHT = 1.5


def facts_of(
    estimator: Estimator, covariates: list[Covariates], propensity: Propensity | None
) -> dict[str, str]:
    setting, rule = estimator.exposure.setting, estimator.rule
    sample = setting.sample
    facts = {
        "network": setting.network.describe(),
        "treated": f"{sample.treatment.sum():,.0f} ({sample.treatment.mean():.1%})",
    }
    if setting.separate_spillover:
        facts["spillover from"] = f"{setting.sent_name} ({setting.sent.mean():.1%})"
    if not estimator.population.all():
        facts["averaged over"] = sample.by_arm(estimator.population > 0)
    facts["no outcome"] = sample.by_arm(~sample.observed)
    if not sample.observed.all():
        stand_in = "; the rest are weighted for response" * (estimator.weighting is not None)
        facts["no outcome"] += f": they stay in the network{stand_in}"
    incomplete = np.any([table.incomplete for table in covariates], axis=0)
    facts["missing covariates"] = sample.by_arm(incomplete) + ": filled and flagged" * bool(
        incomplete.any()
    )
    if propensity is not None:
        facts["exposure"] = estimator.exposure.description
        facts["treatment model"] = propensity.description
    facts["outcome model"] = estimator.outcome.description
    pairs = [f"{rule.kernel} kernel out to {rule.bandwidth} steps"] * (rule.bandwidth > 0)
    if rule.clusters is not None:
        pairs.append(f"all pairs within each of {rule.clusters.max() + 1:,} clusters")
    facts["variance"] = ", and ".join(pairs) or "independent units"
    return facts


def support_rows(estimator: Estimator, estimates: Estimates) -> Iterator[dict[str, object]]:
    for arm, estimate in estimates.arms.items():
        if (weights := estimate.weights) is not None:
            yield {
                "arm": arm.label(estimator.exposure),
                "effective_units": weights.effective_units,
                "mean_weight": weights.mean,
                "capped": int(weights.capped.sum()),
                "supported": weights.supported,
            }


def reason(estimator: Estimator, estimates: Estimates, estimand: Estimand) -> str:
    """Why a row is not sound: the trouble with its first arm that is not."""
    for arm in estimand.arms:
        estimate = estimates.arms[arm]
        if estimate.status == SOUND:
            continue
        label = arm.label(estimator.exposure)
        if estimate.weights is None:
            empty = estimate.status == WITHHELD
            return f"no unit can be {label}" if empty else "a learner alone gives no valid interval"
        if estimate.weights.capped_share > MAX_CAPPED_SHARE:
            return f"capped weights carry {estimate.weights.capped_share:.0%} of the arm {label}"
        return (
            f"{int(estimate.weights.effective_units)} effective units and mean weight "
            f"{estimate.weights.mean:.2f} for units {label}"
        )
    return ""


def supported_policies(estimator: Estimator) -> str:
    """The policies on a grid that the data support, for untreated and for treated units."""
    supported = np.zeros((len(POLICY_GRID), 2), dtype=bool)
    for position, chance in enumerate(POLICY_GRID):
        for own in (0, 1):
            arm = Arm(own, Policy(float(chance)))
            weights = estimator.arm_weights(arm, estimator.population)
            supported[position, own] = weights is not None and weights.supported
    untreated, treated = map(_ranges, supported.T)
    return f"the data support policies {untreated} for untreated units, and {treated} for treated"


def support_notes(table: pd.DataFrame, support: pd.DataFrame) -> Iterator[str]:
    explanations = {
        WITHHELD: (
            f"Withheld: {{}}. A term needs {MIN_EFFECTIVE_UNITS} effective units and a mean weight "
            f"of {MIN_MEAN_WEIGHT} in each arm, most of it uncapped. Choose another `policy` or "
            "`baseline`, or set `extrapolate` to use the outcome model."
        ),
        EXTRAPOLATED: "Extrapolated, so right only if the outcome model is: {}.",
        NO_INTERVAL: "From the learner alone, whose error is not known: {}.",
    }
    for status, explanation in explanations.items():
        rows = table[table["status"] == status]
        if len(rows):
            terms = ", ".join(rows["term"].unique())
            yield explanation.format(f"{terms}{_where(rows)} ({rows['reason'].iloc[0]})")
    if ((table["estimate"] == 0) & (table["std_error"] == 0)).any():
        yield (
            "Where the policy is also the baseline, the spillover and overall effects are zero by "
            "definition. To estimate them, choose another `baseline`."
        )
    if len(support):
        if not support["supported"].all() and (table["status"] == SOUND).all():
            yield (
                f"The data do not support the arm {support['arm'][~support['supported']].iloc[0]}. "
                "With `withhold` off its weights are used anyway, and intervals may be far too "
                "narrow."
            )
        suspect = support["mean_weight"] > _SUSPECT_MEAN_WEIGHT + 3 / np.sqrt(
            support["effective_units"].clip(lower=1)
        )
        if suspect.any():
            yield (
                f"Weights average {support['mean_weight'][suspect].max():.1f} where they should "
                "average 1, a sign that the treatment model is wrong. Add covariates or terms."
            )


def _where(rows: pd.DataFrame) -> str:
    """Which groups or policies some rows belong to, if the table has several."""
    for key, plural in (("group", "groups"), ("policy", "policies")):
        if key in rows and (values := rows[key].dropna().unique().tolist()):
            if len(values) == 1:
                return f" for {key} {listing(values)}"
            return f" for {len(values)} {plural}, the first being {listing(values[:1])}"
    return ""


def _ranges(flags: Floats) -> str:
    runs = [
        [chance for chance, _ in run]
        for supported, run in groupby(zip(POLICY_GRID, flags, strict=True), key=lambda p: p[1])
        if supported
    ]
    spans = [f"{run[0]:g}" + f" to {run[-1]:g}" * (len(run) > 1) for run in runs]
    return " and ".join(spans) or "nowhere"
