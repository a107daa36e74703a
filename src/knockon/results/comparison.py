"""Inference across the rows of one table: differences between groups, and joint intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from knockon.errors import OptionError
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import (
    beyond_bias,
    family_wise,
    t_interval,
    t_quantile,
    wald_test,
)
from knockon.inference.status import Verdict, worst
from knockon.results.tabulation import INTERVAL, effect_table, key_columns


class Contrasts(NamedTuple):
    table: pd.DataFrame
    estimates: Estimates
    tests: pd.DataFrame  # for each term, that its differences are all zero


def contrast_groups(
    table: pd.DataFrame, estimates: Estimates, level: float, skipped: int = 0
) -> Contrasts:
    """Each group less the first that has an estimate, leaving out the first `skipped` rows."""
    others = [name for name in key_columns(table) if name != "group"]
    alike = table[skipped:].groupby(["term", *others], sort=False, dropna=False).ngroup()
    given = table["estimate"].notna()[skipped:]
    first = given.groupby(alike).transform("idxmax")
    rows, bases = first.index[first != first.index], first[first != first.index].to_numpy()
    if rows.empty:
        raise OptionError("differences() needs two or more groups, and there is one.")
    coefficients, columns = np.zeros((len(table), len(rows))), np.arange(len(rows))
    coefficients[rows, columns], coefficients[bases, columns] = 1, -1
    gaps = estimates.combine(coefficients)

    own = [Verdict(row["status"], row.get("reason", "")) for row in table.to_dict("records")]
    verdicts = [worst([own[row], own[base]]) for row, base in zip(rows, bases, strict=True)]
    keys = {"group": table["group"][rows].array, "versus": table["group"][bases].array}
    keys |= {name: table[name][rows].array for name in others}
    found = effect_table(table["term"][rows], gaps, level, verdicts, **keys)
    # Where an interval has room for a bias, so must the intervals of its differences.
    plain = t_interval(estimates.values, estimates.std_errors, estimates.dof, level)
    low, high = np.fmax([plain.low - table["conf_low"], table["conf_high"] - plain.high], 0)
    below, above = low[rows] + high[bases], high[rows] + low[bases]
    widened = t_interval(gaps.values, gaps.std_errors, gaps.dof, level, below, above)
    found[INTERVAL] = np.transpose(widened)
    least = replace(gaps, values=beyond_bias(gaps.values, below, above))
    return Contrasts(found, gaps, joint_tests(found[["term", *others]], least))


def joint_tests(keys: pd.DataFrame, gaps: Estimates) -> pd.DataFrame:
    """For the rows that share their keys, the Wald test that all of them are zero."""
    covariance, tests = gaps.covariance(), []
    for _, alike in keys.groupby(list(keys), sort=False, dropna=False):
        rows = alike.index[gaps.std_errors[alike.index] > 0]
        dof = gaps.dof[rows].mean() if len(rows) else np.inf
        statistic, count, p_value = wald_test(
            gaps.values[rows], covariance[np.ix_(rows, rows)], dof
        )
        tests.append({**alike.iloc[0], "statistic": statistic, "df": count, "p_value": p_value})
    return pd.DataFrame(tests)


def made_simultaneous(table: pd.DataFrame, estimates: Estimates, level: float) -> pd.DataFrame:
    """The table with intervals and p-values that hold for all of its rows at once."""
    table, rows = table.copy(), np.flatnonzero(estimates.std_errors > 0)
    if rows.size:
        errors, dof = estimates.std_errors[rows], estimates.dof[rows]
        correlation = estimates.covariance()[np.ix_(rows, rows)] / np.outer(errors, errors)
        estimate, low, high, p_value = table.loc[rows, ["estimate", *INTERVAL]].to_numpy().T
        needed, adjusted = family_wise(correlation, level, p_value)
        # Scaling each side keeps the shape of an interval that is not symmetric.
        factor = t_quantile(dof, needed) / t_quantile(dof, level)
        ends = [estimate + factor * (end - estimate) for end in (low, high)]
        table.loc[rows, INTERVAL] = np.transpose([*ends, adjusted])
    return table
