"""Refusing columns whose role would give a confident wrong answer."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from knockon.data.columns import Names, as_names
from knockon.data.covariates import Covariates
from knockon.errors import DataError, OptionError


def require_separate_roles(
    outcome: str, treatment: str, covariates: Collection[str], unit: Names | None = None
) -> None:
    if outcome == treatment:
        raise OptionError(f"Column {outcome!r} cannot be both outcome and treatment.")
    roles = {outcome: "is the outcome", treatment: "is the treatment"}
    # Of an id's several columns, those before the last are groups, which may be adjusted for.
    for name, role in (roles | dict.fromkeys(as_names(unit)[-1:], "holds the ids")).items():
        if name in covariates:
            raise OptionError(f"Column {name!r} {role}, so it cannot be a covariate.")


def refuse_cluster_codes(covariates: Covariates, cluster: str | None) -> None:
    """Codes would be fitted as a straight line, which adjusts for nothing that was meant."""
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        if coding.name == cluster and coding.levels is None and len(np.unique(values)) > 2:
            raise OptionError(
                f"Column {cluster!r} names the clusters, but as a covariate its codes would be "
                "fitted as amounts. Make it `categorical` to compare within clusters, or leave it "
                "out of the covariates."
            )


def refuse_groups_as_ties(
    frame: pd.DataFrame, ends: Collection[str], unit: str, cluster: str | None
) -> None:
    """Ties from `id` to `home` would join each person to whoever has their home's number."""
    for name in set(ends).intersection(frame.columns) - {unit}:
        shared = unit in ends and 2 * frame[name].nunique() <= frame[name].count()
        if shared or name == cluster:
            raise DataError(
                f"The ties end in {name!r}, which in the table is a column of groups. List a tie "
                "for each pair in a group. If it does hold units' ids, rename it in the ties."
            )
