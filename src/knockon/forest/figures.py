"""The numbers behind the forest's plots."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knockon.data.columns import column
from knockon.data.covariates import Covariates
from knockon.forest.averages import subgroups, summarise, tabulate
from knockon.forest.model import Model
from knockon.forest.scores import Scorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LEVELS = 15
MOST_BINS = 10
ROWS_PER_BIN = 100


def spread(model: Model, average: pd.Series, level: float) -> "Figure":
    from knockon.results.plots.forest import plot_spread

    sample = model.sample
    return plot_spread(model.fitted.effect[sample.subset], average, sample.outcome_name, level)


def against(scorer: Scorer, name: str, level: float) -> "Figure":
    """Numbers are averaged in bins of equal size, and categories at their commonest levels."""
    from knockon.results.plots.forest import plot_against

    model, sample = scorer.model, scorer.model.sample
    values = column(sample.frame, name, "covariate")
    coded = Covariates.from_frame(sample.frame, [name])
    discrete = coded.categorical[0] or values.nunique() <= 5
    ticks, positions = None, coded.values[:, 0].copy()
    if discrete:
        commonest = values[sample.subset].value_counts().head(MOST_LEVELS)
        chosen = sample.subset & (values.isin(commonest.index) | values.isna()).to_numpy()
        ticks, members = subgroups(scorer, chosen, values, None)
        for position, rows in enumerate(members):
            positions[rows] = position
    else:
        chosen = sample.subset & ~np.isnan(positions)
        bins = int(np.clip(chosen.sum() // ROWS_PER_BIN, 2, MOST_BINS))
        members = subgroups(scorer, chosen, pd.Series(positions, name=name), bins)[1]
    groups = tabulate([summarise(scorer, rows) for rows in members], scorer.estimand, level)
    groups["position"] = [np.median(positions[rows]) for rows in members]
    shown = scorer.rows(chosen)
    names = name, sample.outcome_name
    return plot_against(positions[shown], model.fitted.effect[shown], groups, names, level, ticks)
