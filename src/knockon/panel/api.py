"""Difference in differences: for two periods, and for a rollout over many."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from knockon.average.methods import AIPW, IPW, REGRESSION, Method
from knockon.data.columns import Table, as_frame
from knockon.data.places import Conley
from knockon.data.rollout import Rollout
from knockon.data.sample import PANEL_ROLES, ROLES, Sample
from knockon.errors import OptionError, require_choice, require_count
from knockon.inference.hac import NetworkHAC
from knockon.inference.rules import variance_rule
from knockon.models.choice import parse_models
from knockon.network.dependence import Dependence
from knockon.network.exposure import Threshold
from knockon.network.setting import Setting
from knockon.panel.fitting import USUAL_FOLDS, Fitting
from knockon.panel.plan import RolloutPlan
from knockon.panel.result import DidEffects
from knockon.panel.spillover import on_network
from knockon.panel.study import EventStudy
from knockon.panel.timing import Timing
from knockon.results.calls import picked, recorded
from knockon.results.outcomes import for_each_outcome


@recorded
@for_each_outcome
def did(
    data: Table,
    *,
    outcome: str | Sequence[str],
    treatment: str,
    covariates: str | Iterable[str],
    unit: str | Iterable[str],
    time: str,
    periods: Sequence[object] | None = None,
    method: str = AIPW,
    outcome_model: Any = None,
    treatment_model: Any = None,
    folds: int | str | None = None,
    repeats: int = 1,
    normalize: bool = True,
    clip: float = 0.01,
    cluster: str | None = None,
    variance: Conley | None = None,
    weights: str | None = None,
    subset: str | None = None,
    negative_controls: str | Iterable[str] | None = None,
    by: str | None = None,
    treated: object = None,
    trees: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> DidEffects:
    """The effect on the treated, from each unit's change between two periods.

    With covariates this is the doubly robust estimator of Sant'Anna and Zhao (2020).

    Args:
        data: A long table, with a row for each unit and period.
        treatment: Marks the treated group, in both periods or in the later one alone.
        covariates: Columns that trends may depend on, read in the earlier period. An empty list
            gives the plain difference in differences.
        unit: The column of ids.
        time: The column of periods.
        periods: The two to compare, the earlier first, if there are more or their order is unclear.
        method: "aipw", "ipw" or "regression_adjustment".
        outcome_model: As for `aipw`, but a list of columns is for a linear model.
        treatment_model: Likewise.
        folds: By default 1 if both models are linear, and otherwise 5.

    The other arguments are those of `aipw`.

    Returns:
        The term `att`, with the plain difference in differences as `.unadjusted`.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> before = sim.units.assign(year=2020, outcome=0.0)
        >>> long = pd.concat([before, sim.units.assign(year=2021)])
        >>> fit = ko.did(long, **sim.roles, time="year")
    """
    require_choice("method", method, (AIPW, IPW, REGRESSION))
    data, models = as_frame(data), parse_models(outcome_model, treatment_model, "linear", trees)
    read = [name for model in models for name in model.own_columns(data.columns)]
    sample = Sample.from_panel(**picked(locals(), PANEL_ROLES), keep=read)
    asked = Method(method, "att", normalize, clip)
    fitting = Fitting(models, asked, folds, repeats, level, seed, n_jobs)
    return DidEffects._describe(fitting.scorer(sample))._with_groups(by)


@recorded
@for_each_outcome
def event_study(
    data: Table,
    *,
    outcome: str | Sequence[str],
    covariates: str | Iterable[str],
    time: str,
    unit: str | Iterable[str] | None = None,
    treatment: str | None = None,
    start: str | None = None,
    control: Literal["not_yet", "never"] = "not_yet",
    anticipation: int = 0,
    network: Any = None,
    exposure: Threshold | Literal["any"] = "any",
    radius: int = 1,
    variance: NetworkHAC | Conley | None = None,
    drop_unknown: bool = False,
    outcome_model: Any = None,
    treatment_model: Any = None,
    folds: int | str | None = None,
    repeats: int = 1,
    clip: float = 0.01,
    cluster: str | None = None,
    weights: str | None = None,
    subset: str | None = None,
    negative_controls: str | Iterable[str] | None = None,
    treated: object = None,
    trees: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> EventStudy:
    """The effects of a treatment that units take up at different times, and then keep.

    Each cohort and period is one doubly robust `did` (Callaway and Sant'Anna 2021). With a network,
    units that have a treated neighbour are no longer taken for controls.

    Args:
        data: A long table, with a row for each unit and period.
        covariates: Columns that trends may depend on, read in each comparison's earlier period.
        time: The column of periods.
        unit: The column of ids. Without it, the rows are repeated cross-sections.
        folds: By default 5, or 1 for linear models unless a network has groups or clusters.
        treatment: A column that is 1 in a unit's treated periods, and 0 in its others.
        start: Or else a column of first treated periods, in which 0 or an empty cell means never.
        control: Whether controls are "not_yet" treated or exposed, or "never".
        anticipation: For how many periods before its start a treatment may have an effect.
        network: Ties, groups or places, along which a treatment may spill over.
        exposure: "any" treated neighbour exposes a unit; or give a `ko.Threshold`.
        radius: How many steps along ties a treatment can reach. Places have their own rings.
        variance: A `Conley` or a `NetworkHAC`. By default that of the network or the clusters.

    The other arguments are those of `did`.

    Returns:
        The term `att`, or with a network `total`, `direct` and `spillover`.

    Example:
        >>> sim = ko.simulate_rollout(n=400, periods=3)
        >>> study = ko.event_study(sim.panel, **sim.roles, network=sim.network)
        >>> figure = study.plot()
    """
    require_count("anticipation", anticipation, least=0)
    table, models = as_frame(data), parse_models(outcome_model, treatment_model, "linear", trees)
    if models[1].design is not None:
        raise OptionError("A design gives one chance of treatment, and a rollout has many starts.")
    fitting = Fitting(models, Method(AIPW, "att", clip=clip), folds, repeats, level, seed, n_jobs)
    read = [name for model in models for name in model.own_columns(table.columns)]
    roles = picked(locals(), f"{ROLES.removeprefix('data')} time start")
    rollout = Rollout.from_table(table, **roles, keep=read)
    timing = Timing(rollout.start, len(rollout.periods), anticipation, control == "never")
    plan = RolloutPlan(rollout, timing, fitting)
    if network is not None:
        options = picked(locals(), "radius drop_unknown seed n_jobs")
        setting = Setting.build(rollout.sample, network, **options)
        if folds is None and (setting.groups is not None or cluster is not None):
            # Few groups hold the clean controls, and their own fit would hide their shocks.
            plan = replace(plan, fitting=replace(fitting, chosen_folds=USUAL_FOLDS))
        threshold = exposure if isinstance(exposure, Threshold) else None
        return EventStudy._fit(*on_network(plan, setting, threshold, variance))
    if exposure != "any" or radius != 1 or isinstance(variance, NetworkHAC):
        raise OptionError("`exposure`, `radius` and a network's variance need a `network`.")
    if timing.never_only and (rollout.start < timing.periods + anticipation).all():
        raise OptionError("Every unit is treated in the end, so set `control` to 'not_yet'.")
    return EventStudy._fit(plan, Dependence(variance_rule(rollout.sample, n_jobs=n_jobs)))
