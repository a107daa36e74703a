"""What a network result says about its models, its weights and its assumptions."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats
from knockon.inference.hac import NetworkRule
from knockon.inference.status import WITHHELD
from knockon.inference.support import FEWEST_EFFECTIVE, LEAST_MEAN_WEIGHT
from knockon.network.dependence import Correlogram
from knockon.network.estimands import Arm, reach_text
from knockon.network.estimator import Estimator
from knockon.network.outcome.model import NoOutcome
from knockon.network.policies import Policy
from knockon.network.setting import Setting
from knockon.results.wording import AS_DESIGNED

APPROXIMATE = (
    "The treatment was redrawn from a fitted law, or from a design that cannot be redrawn in part. "
    "So the p-value is approximate."
)
AS_ASSIGNED = "Intention to treat: the effects of being assigned"
PER_COMPLIER = (
    "Each effect of being assigned is divided by the same effect on a unit's own take-up, and so "
    "is about the compliers. Policies and the mean are still those of assignment."
)


def policy_grid(setting: Setting) -> list[float]:
    run = setting.by_saturation
    return (np.linspace(0, 1, 21).round(2) if run is None else run.values).tolist()


def model_facts(estimator: Estimator, treatment_model: str | None) -> dict[str, str]:
    setting, rule = estimator.exposure.setting, estimator.rule
    facts = {"network": setting.network.describe()}
    if setting.separate_spillover:
        facts["spillover from"] = f"{setting.sent_name} ({setting.sent.mean():.1%})"
    if treatment_model is not None:
        facts |= {"exposure": estimator.exposure.description, "treatment model": treatment_model}
    pairs = [str(setting.sample.vicinity)] if setting.sample.vicinity else []
    if isinstance(rule, NetworkRule) and rule.bandwidth:
        pairs = [f"{rule.kernel} kernel out to {rule.bandwidth} steps"]
    if setting.sample.clusters is not None and getattr(rule, "clusters", None) is not None:
        pairs += ["all pairs within each cluster"]
    variance = ", and ".join(pairs) or "independent units"
    return facts | {"outcome model": estimator.outcome.description, "variance": variance}


def assumptions(estimator: Estimator, contagion: bool, instrumented: bool) -> Iterator[str]:
    models = [] if estimator.weighting is None else ["treatment model"]
    models += [] if isinstance(estimator.outcome, NoOutcome) else ["outcome model"]
    if estimator.exposure.setting.sample.chance is not None:
        yield AS_DESIGNED
    else:
        yield (
            "The covariates of a unit and its neighbours hold every common cause of treatment and "
            f"outcome, and the {' or the '.join(models)} is right."
        )
    if instrumented:
        yield (
            "Assignment affects outcomes only through who takes the treatment, and pushes everyone "
            "the same way."
        )
    if estimator.exposure.setting.groups is not None:
        yield "Treatment does not reach from one group into another."
        if estimator.exposure.setting.sample.chance is None:
            yield "What else makes a whole group take up treatment does not affect its outcomes."
        return
    yield "The network is complete, and treatment did not change it."
    yield "Units further apart than the variance looks are independent."
    if contagion:
        yield "Given its neighbours' outcomes, a unit's outcome is independent of all others."


def scope_notes(estimator: Estimator, contagion: bool) -> Iterator[str]:
    """What the estimates cover, and where the weights stop protecting them."""
    exposure = estimator.exposure
    if contagion:
        yield (
            "These are whole-network effects. What spreads through outcomes rests on the outcome "
            "model alone, which cannot tell contagion from shocks that neighbours share."
        )
        return
    if lost := exposure.setting.network.cleaning.lost_share:
        yield (
            f"{lost:.0%} of these units' ties lead outside the table and were dropped, so the "
            f"spillover is about {1 - lost:.0%} of that from all neighbours. See `ko.missing_ties`."
        )
    if exposure.setting.by_saturation is not None:
        return
    if exposure.smoothing:
        yield (
            "Few groups this large have just the share that coins would give them. So a policy "
            "here gives each group a chance of its own around the one stated, with a standard "
            f"deviation of up to {exposure.smoothing**0.5 / 2:.2g}."
        )
    scope = f"These are effects within {reach_text(exposure.setting)}, not from further off."
    if estimator.weighting is not None and not exposure.whole_vector:
        scope += (
            " The weights guard against a wrong outcome model if it matters how many neighbours "
            "are treated, and not which."
            if exposure.levels is None
            else " The weights guard against a wrong outcome model if only the level matters."
        )
    yield scope
    if exposure.setting.groups is not None:
        return
    found = Correlogram.measure(exposure.setting, estimator.residual, 1)
    if found.evident(1):
        yield (
            f"Neighbours' outcomes are dependent: their residuals correlate at "
            f"{found.correlation(1):.2f}. If outcomes spread from "
            "unit to unit, rather than sharing causes, `contagion` adds the further effects."
        )


def supported_policies(estimator: Estimator, population: Floats) -> str:
    """The policies on a grid that the data support, for untreated and for treated units."""
    grid = policy_grid(estimator.exposure.setting)
    supported = np.zeros((len(grid), 2), dtype=bool)
    for position, chance in enumerate(grid):
        for own in (0, 1):
            weights = estimator.arm_weights(Arm(own, Policy(float(chance))), population)
            supported[position, own] = weights is not None and not weights.shortfall
    untreated, treated = (_ranges(grid, flags) for flags in supported.T)
    return f"the data support policies {untreated} for untreated units, and {treated} for treated"


def weight_notes(table: pd.DataFrame, support: pd.DataFrame) -> Iterator[str]:
    if ((table["estimate"] == 0) & (table["std_error"] == 0)).any():
        yield (
            "Where the policy is also the baseline, the spillover and overall effects are zero by "
            "definition. To estimate them, choose another `baseline`."
        )
    if len(support) and not support["supported"].all() and (table["status"] == WITHHELD).any():
        yield (
            f"A term needs {FEWEST_EFFECTIVE} effective units and a mean weight of "
            f"{LEAST_MEAN_WEIGHT} in each arm, most of it uncapped. Choose another `policy` or "
            "`baseline`, or set `extrapolate` to use the outcome model."
        )


def _ranges(grid: list[float], flags: Flags) -> str:
    runs = [
        [chance for chance, _ in run]
        for supported, run in groupby(zip(grid, flags, strict=True), key=lambda p: p[1])
        if supported
    ]
    spans = [f"{run[0]:g} to {run[-1]:g}" if len(run) > 1 else f"{run[0]:g}" for run in runs]
    return " and ".join(spans) or "nowhere"
