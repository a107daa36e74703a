"""Refusing columns whose role would give a confident wrong answer."""

from collections.abc import Collection

import numpy as np

from knockon.data.covariates import Covariates
from knockon.errors import OptionError


def require_separate_roles(
    outcome: str, treatment: str, covariates: Collection[str], unit: str | None = None
) -> None:
    if isinstance(outcome, str) and isinstance(treatment, str):
        if outcome == treatment:
            raise OptionError(f"Column {outcome!r} cannot be both outcome and treatment.")
        for role, name in (("outcome", outcome), ("treatment", treatment)):
            if name in covariates:
                raise OptionError(f"Column {name!r} is the {role}, so it cannot be a covariate.")
    if isinstance(unit, str) and unit in covariates:
        raise OptionError(f"Column {unit!r} holds the ids, so it cannot be a covariate.")


def refuse_cluster_codes(covariates: Covariates, cluster: str | None) -> None:
    """Codes would be fitted as a straight line, which adjusts for nothing that was meant."""
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        if coding.name == cluster and coding.levels is None and len(np.unique(values)) > 2:
            raise OptionError(
                f"Column {cluster!r} names the clusters, but as a covariate its codes would be "
                "fitted as amounts. Make it `categorical` to compare within clusters, or leave it "
                "out of the covariates."
            )
