"""From estimates on each draw of folds to a table with intervals that can be believed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from knockon.arrays import Floats
from knockon.average.counts import arm_sizes, size_notes
from knockon.average.nuisances import Analysis
from knockon.average.scores import IPW, REGRESSION, Method
from knockon.data.columns import column, group_codes
from knockon.errors import FitError, LimitError, OverlapError
from knockon.inference.variance import VarianceRule
from knockon.models.learners import Model
from knockon.results.base import format_number
from knockon.results.effects import NO_INTERVAL, SOUND, WITHHELD, effect_table

MOST_GROUPS = 200
_STRONG_INSTRUMENT = 10  # the first stage's F statistic
_FEWEST_IN_GROUP = 5


@dataclass(frozen=True)
class Row:
    estimate: float = np.nan
    std_error: float = np.nan
    dof: float = np.inf
    status: str = WITHHELD
    reason: str = ""
    first_stage: str = ""
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Inference:
    """What is common to the estimators that share an analysis."""

    analysis: Analysis
    rule: VarianceRule
    level: float
    by: str | None

    def rows(self, method: Method) -> dict[object, Row]:
        """The whole population first, then each group."""
        sample = self.analysis.sample
        weights = sample.weights * sample.subset
        if self.by is None:
            return {None: self._row(method, weights)}
        codes, labels = group_codes(column(sample.frame, self.by, "by"), "by")
        if len(labels) > MOST_GROUPS:
            raise LimitError(
                f"Column {self.by!r} (by) has {len(labels):,} values, and the limit is "
                f"{MOST_GROUPS}. Cut it into bands."
            )
        rows: dict[object, Row] = {None: self._row(method, weights)}
        for code, label in enumerate(labels):
            rows[f"{self.by} = {label}"] = self._group_row(method, weights * (codes == code))
        return rows

    def table(self, term: str, rows: dict[object, Row]) -> pd.DataFrame:
        parts = pd.DataFrame(list(rows.values()))
        groups = {} if self.by is None else {"group": [name or "all" for name in rows]}
        table = effect_table(
            [term] * len(parts),
            parts["estimate"],
            parts["std_error"],
            level=self.level,
            dof=parts["dof"].to_numpy(),
            status=list(parts["status"]),
            **groups,
        )
        return table.assign(reason=parts["reason"]) if (parts["reason"] != "").any() else table

    def dof(self, weights: Floats) -> float:
        clusters = self.analysis.sample.clusters
        return np.inf if clusters is None else int((np.bincount(clusters, weights) > 0).sum()) - 1

    def _group_row(self, method: Method, weights: Floats) -> Row:
        if min(arm_sizes(self.analysis.sample, self.analysis.arm, weights)) < _FEWEST_IN_GROUP:
            units = "units" if self.analysis.sample.clusters is None else "clusters"
            return Row(reason=f"An arm has fewer than {_FEWEST_IN_GROUP} {units} in this group.")
        try:
            return self._row(method, weights)
        except (OverlapError, FitError) as error:
            return Row(reason=str(error))

    def _row(self, method: Method, weights: Floats) -> Row:
        values, variances, strengths = [], [], []
        for repeat in range(self.analysis.repeats):
            estimate = method.estimate(self.analysis, repeat, weights)
            values.append(estimate.value)
            variances.append(self.rule.variance(estimate.influence))
            if estimate.first_stage is not None:
                stage = estimate.first_stage
                spread = covariance(self.rule, stage.influence / stage.value, estimate.influence)
                strengths.append((stage.value, *spread[0]))
        # The mean, unlike the median, of estimates that are linear in the outcome is linear too.
        value, variance = float(np.mean(values)), float(np.mean(variances) + np.var(values))
        dof = self.dof(weights)
        reason, first_stage = _why_no_interval(self.analysis, method), ""
        if strengths and not reason:
            uptake, relative_variance, shared = np.mean(strengths, axis=0)
            statistic = 1 / relative_variance if relative_variance > 1e-20 else np.inf
            first_stage = f"{uptake:.3g}, with F statistic {statistic:,.1f}"
            if statistic < _STRONG_INSTRUMENT:
                reason = self._weak(value, variance, relative_variance, shared, dof)
        if reason:
            return Row(value, np.nan, dof, NO_INTERVAL, reason, first_stage)
        leaning = weights if method.name == REGRESSION else estimate.on_outcome
        cautions = size_notes(self.analysis.sample, self.analysis.arm, leaning)
        return Row(value, float(np.sqrt(variance)), dof, SOUND, "", first_stage, tuple(cautions))

    def _weak(
        self, value: float, variance: float, relative: float, shared: float, dof: float
    ) -> str:
        """Give the Anderson-Rubin set, which is valid however weak the instrument."""
        quantile = stdtrit(min(dof, 1e12), (1 + self.level) / 2)
        bend, found = quantile**-2 - relative, "is unbounded"
        if bend > 0:
            half = np.sqrt(shared**2 + bend * variance)
            low, high = (value - (shared + sign * half) / bend for sign in (1, -1))
            found = f"runs from {format_number(low)} to {format_number(high)}"
        return (
            f"The instrument is weak (F statistic {1 / relative:.1f}), so the usual interval "
            f"would mislead. The {self.level * 100:g}% Anderson-Rubin set {found}."
        )


def covariance(rule: VarianceRule, first: Floats, second: Floats) -> Floats:
    """The covariance matrix of two estimates, from a rule that gives only variances."""
    # Like scales keep the difference of variances accurate.
    scales = np.array([np.linalg.norm(first) or 1.0, np.linalg.norm(second) or 1.0])
    both = np.column_stack([first, second]) / scales
    own, other, joint = rule.variance(np.column_stack([both, both.sum(axis=1)]))
    shared = (joint - own - other) / 2
    return np.array([[own, shared], [shared, other]]) * np.outer(scales, scales)


def _why_no_interval(analysis: Analysis, method: Method) -> str:
    outcome = [analysis.outcome_model]
    arm = [] if analysis.treatment_model.is_design else [analysis.treatment_model]
    uptake = [analysis.model("treatment")] * (analysis.instrument is not None)
    if method.name in (IPW, REGRESSION):
        flexible = [m for m in (arm if method.name == IPW else outcome + uptake) if not m.is_linear]
        if flexible:
            alone = "Weighting" if method.name == IPW else "Regression"
            return (
                f"{alone} alone inherits the bias of its model ({flexible[0].name}), and no valid "
                "interval is known. Use AIPW, or the model 'linear' or a formula."
            )
    elif analysis.folds == 1:
        for model in filter(_may_overfit, outcome + arm):
            return (
                f"Without cross-fitting {model.name} can overfit, which would make an interval too "
                "short. Set `folds` to 5."
            )
    return ""


def _may_overfit(model: Model) -> bool:
    """Our own forest predicts out of bag, and linear models are too rigid."""
    if isinstance(model.learner, str):
        return False
    return not type(model.learner).__module__.startswith("sklearn.linear_model")
