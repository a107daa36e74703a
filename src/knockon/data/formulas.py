"""Model formulas, through formulaic, with missing values filled and flagged as elsewhere."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats
from knockon.data.covariates import MISSING, Covariates, Features, centre_and_scale
from knockon.errors import DataError, OptionError, listing, suggestion

_NAME = re.compile(r"`([^`]+)`|([^\W\d][\w.]*)")
_LONE_DOT = re.compile(r"(?<![^\s+*:(-])\.(?![\w.])")


def names_in(formula: str) -> list[str]:
    return list(dict.fromkeys(quoted or bare for quoted, bare in _NAME.findall(formula)))


@dataclass(frozen=True, eq=False)
class Formula:
    """A right-hand side, fixed to the levels and scales of the table that it first saw."""

    names: tuple[str, ...]
    covariates: Covariates  # the table's columns that it uses
    centres: Floats
    scales: Floats
    _spec: Any
    _functions: Mapping[str, Callable[..., Any]]

    @classmethod
    def learn(
        cls,
        text: str,
        frame: pd.DataFrame,
        *,
        forbidden: Collection[str] = (),
        extra: Mapping[str, Floats] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> tuple["Formula", Features]:
        """Parse a formula and build its scaled columns, without the intercept.

        `extra` holds variables that are not in the table, or that replace its columns.
        """
        from formulaic import model_matrix
        from formulaic.errors import FormulaicError

        extra, functions = extra or {}, functions or {}
        if _LONE_DOT.search(re.sub("`[^`]*`", "name", text)):
            raise OptionError(
                "A formula cannot use '.' for every column. Name the columns, or use 'linear' for "
                "all of the covariates."
            )
        used = [name for name in names_in(text) if name not in extra]
        if misused := [name for name in used if name in forbidden]:
            raise OptionError(f"The formula {text!r} cannot use {listing(misused)} as a covariate.")
        covariates = Covariates.from_frame(frame, [name for name in used if name in frame.columns])
        try:
            with np.errstate(all="ignore"):
                matrix = model_matrix(
                    text, filled(covariates).assign(**extra), context=functions, na_action="ignore"
                )
        except (FormulaicError, SyntaxError) as error:
            raise OptionError(_explain(text, error, frame, [*extra, *functions])) from None
        if not isinstance(matrix, pd.DataFrame):
            raise OptionError(
                f"The formula {text!r} has several parts. For fixed effects, write + C(column)."
            )
        columns = _columns(matrix, covariates)
        if broken := [name for name, values in columns.items() if not np.isfinite(values).all()]:
            raise DataError(
                f"The formula's {listing(broken)} is undefined or infinite in some rows, as the "
                "logarithm of zero is. Change that term."
            )
        centres, scales = np.reshape([centre_and_scale(v) for v in columns.values()], (-1, 2)).T
        formula = cls(tuple(columns), covariates, centres, scales, matrix.model_spec, functions)
        return formula, formula._scaled(columns, len(frame))

    def features(self, covariates: Covariates, extra: Mapping[str, Floats]) -> Features:
        """The same columns, at other values of the variables."""
        table = filled(covariates).assign(**extra)
        matrix = self._spec.get_model_matrix(table, context=self._functions)
        return self._scaled(_columns(matrix, covariates), len(table))

    def involving(self, variables: Collection[str]) -> Flags:
        """Which columns depend on any of these variables."""
        flagged: set[str] = set()
        for term, positions in self._spec.term_indices.items():
            if any(name in variables for f in term.factors for name in [f.expr, *names_in(f.expr)]):
                flagged.update(self._spec.column_names[position] for position in positions)
        return np.array([name in flagged for name in self.names], dtype=bool)

    def _scaled(self, columns: dict[str, Floats], rows: int) -> Features:
        stacked = Features.stack(columns, rows)
        return Features(stacked.names, (stacked.values - self.centres) / self.scales)


def filled(covariates: Covariates) -> pd.DataFrame:
    """The covariates in the user's units, with means and a level of their own for the missing."""
    table = {}
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        if coding.levels is None:
            table[coding.name] = np.where(np.isnan(values), coding.fill, values)
        else:
            codes = np.nan_to_num(values, nan=len(coding.levels)).astype(np.int64)
            levels = [*coding.levels, *[MISSING] * coding.has_missing]
            table[coding.name] = pd.Categorical.from_codes(codes, levels)
    return pd.DataFrame(table, index=pd.RangeIndex(len(covariates.values)))


def _columns(matrix: pd.DataFrame, covariates: Covariates) -> dict[str, Floats]:
    columns = {name: v.to_numpy(dtype=float) for name, v in matrix.items() if name != "Intercept"}
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        if coding.has_missing and coding.levels is None:
            columns[f"{coding.name}: {MISSING}"] = np.isnan(values).astype(float)
    return columns


def _explain(text: str, error: Exception, frame: pd.DataFrame, others: list[str]) -> str:
    from formulaic.transforms import TRANSFORMS

    known = [*frame.columns, *others]
    for name in names_in(text):
        if name not in known and name.split(".")[0] not in TRANSFORMS and name in str(error):
            return (
                f"The formula {text!r} uses {name!r}, which is unknown. {suggestion(name, known)}"
            )
    return f"Cannot use the formula {text!r}: {str(error).splitlines()[0]}"
