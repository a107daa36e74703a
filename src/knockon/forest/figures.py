"""The numbers behind the plot of effects against a column."""

import numpy as np
import pandas as pd

from knockon.data.covariates import Covariates
from knockon.forest.scorer import ForestScorer
from knockon.results import plots
from knockon.results.subgroups import Subgroups
from knockon.results.tabulation import tabulate

MOST_LEVELS = 15
MOST_BINS = 10
ROWS_PER_BIN = 100


def against(scorer: ForestScorer, name: str) -> "plots.Figure":
    """Numbers are averaged in bins of equal size, and categories at their commonest levels."""
    values, rows = scorer.sample.column(name, "covariate"), scorer.population
    coded = Covariates.from_frame(values.to_frame(name), [name])
    ticks, positions = None, coded.values[:, 0].copy()
    if coded.categorical[0] or values.nunique() <= 5:
        commonest = values.iloc[rows].value_counts().head(MOST_LEVELS)
        rows = rows[(values.isin(commonest.index) | values.isna()).to_numpy()[rows]]
        groups = Subgroups.of(values, rows, None)
        ticks, positions[rows] = groups.labels, groups.codes
    else:
        rows = rows[~np.isnan(positions[rows])]
        bins = int(np.clip(len(rows) // ROWS_PER_BIN, 2, MOST_BINS))
        groups = Subgroups.of(pd.Series(positions, name=name), rows, bins)
    averages = tabulate(scorer, groups).table
    averages["position"] = [np.median(positions[members]) for _, members in groups]
    effects, names = scorer.model.fitted.effect[rows], (name, scorer.sample.outcome_name)
    return plots.forest.plot_against(positions[rows], effects, averages, names, scorer.level, ticks)
