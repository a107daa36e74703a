"""Putting a rollout on a network."""

from dataclasses import replace
from typing import Any

import numpy as np

from knockon.models.glm import fit_glm, with_intercept
from knockon.network.dependence import Dependence, choose_rule
from knockon.network.exposure import Threshold
from knockon.network.setting import Setting
from knockon.panel.neighbours import RolloutExposure
from knockon.panel.plan import RolloutPlan


def on_network(
    plan: RolloutPlan, setting: Setting, threshold: Threshold | None, variance: Any
) -> tuple[RolloutPlan, Dependence]:
    """How far dependence reaches is judged from each unit's change over all of its periods."""
    sample, start, periods = setting.sample, plan.rollout.start, plan.timing.periods
    neighbours = RolloutExposure.of(setting, start, periods, threshold)
    timing = replace(plan.timing, exposed=neighbours.first_exposed, nearest=neighbours.nearest)
    plan = RolloutPlan(replace(plan.rollout, sample=sample), timing, plan.fitting, neighbours)

    fixed = with_intercept(plan.adjustment(0).covariates.expand().values)
    exposure = neighbours.history(np.arange(len(sample)), 0, periods - 1, periods - 1)
    own = start < periods, np.maximum(periods - start, 0)
    wider = np.column_stack([fixed, *own, exposure.expand().values])
    fitted, chances = (
        fit_glm(design, target, logistic=False).predict(design)
        for design, target in ((wider, sample.outcome), (fixed, sample.treatment))
    )
    return plan, choose_rule(setting, variance, fitted, chances)
