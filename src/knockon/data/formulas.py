"""Model formulas, through formulaic, with missing values filled and flagged as elsewhere."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats
from knockon.data.columns import column
from knockon.data.covariates import MISSING, Coding, Covariates, Features, centre_and_scale
from knockon.data.kinds import Kind, from_days, level_text
from knockon.errors import DataError, OptionError, listing, suggestion

NEIGHBOUR_CALL = re.compile(r"(?<![`\w])neighbou?r_(sum|mean)\(")
_LONE_DOT = re.compile(r"(?<![^\s+*:(-])\.(?![\w.])")


def names_in(formula: str) -> list[str]:
    """The variables of a right-hand side: not its functions, their keywords or quoted text."""
    return list(dict.fromkeys(name for name, _ in _uses(formula)))


def _uses(formula: str) -> list[tuple[str, bool]]:
    from formulaic import Formula as Parsed, SimpleFormula
    from formulaic.errors import FormulaicError

    if _LONE_DOT.search(re.sub("`[^`]*`|'[^']*'|\"[^\"]*\"", "name", formula)):
        raise OptionError(
            "A formula cannot use '.' for every column. Name the columns, or use 'linear' for "
            "all of the covariates."
        )
    try:
        # What neighbours are summed over is itself a formula, and need not be Python.
        terms = Parsed(NEIGHBOUR_CALL.sub("(", formula), _ordering="none")
        if isinstance(terms, SimpleFormula):
            return [use for term in terms for use in _variables(term)]
    except (FormulaicError, SyntaxError) as error:
        raise _unusable(formula, error) from None
    raise OptionError(
        f"The formula {formula!r} has several parts. For fixed effects, write + C(column)."
    )


def require_left_side(model: object, role: str, name: object) -> None:
    """A model's target is the column that has the role. A formula may repeat it, but no more."""
    left = model.partition("~")[0].strip() if isinstance(model, str) and "~" in model else ""
    if left and left not in (str(name), f"`{name}`", f"Q({name!r})", f'Q("{name}")'):
        raise OptionError(
            f"`{role}_model` has {left!r} left of its ~, but the {role} is {name!r}. Start the "
            f"formula with ~. To transform the {role}, make that a column and name it as `{role}`."
        )


@dataclass(frozen=True, eq=False)
class Formula:
    """A right-hand side, fixed to the levels and scales of the table that it first saw."""

    names: tuple[str, ...]
    covariates: Covariates  # the table's columns that it uses
    centres: Floats
    scales: Floats
    _originals: Mapping[str, Any]  # how each category, date or truth value gets back its own values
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

        extra, functions = extra or {}, functions or {}
        used = [name for name in names_in(text) if name not in extra]
        if misused := [name for name in used if name in forbidden]:
            raise OptionError(f"The formula {text!r} cannot use {listing(misused)} as a covariate.")
        covariates = Covariates.from_frame(frame, [name for name in used if name in frame.columns])
        originals = {c.name: _original(c, column(frame, c.name, "")) for c in covariates.codings}
        # Elsewhere a date is its count of days, so that it can be a term or enter a spline.
        dates = [c.name for c in covariates.codings if c.is_date]
        originals |= {name: Kind.DATE for name, asked in _uses(text) if asked and name in dates}
        table = _filled(covariates, originals).assign(**extra)
        try:
            with np.errstate(all="ignore"):
                matrix = model_matrix(text, table, context=functions, na_action="ignore")
            columns = _columns(matrix, covariates)
        except Exception as error:  # a formula is the user's own Python
            raise _explain(text, error, [*frame.columns, *extra, *functions]) from None
        if broken := [name for name, values in columns.items() if not np.isfinite(values).all()]:
            raise DataError(
                f"The formula's {listing(broken)} is undefined or infinite in some rows, as the "
                "logarithm of zero is. Change that term."
            )
        centres, scales = np.reshape([centre_and_scale(v) for v in columns.values()], (-1, 2)).T
        spec = matrix.model_spec
        formula = cls(tuple(columns), covariates, centres, scales, originals, spec, functions)
        return formula, formula._scaled(columns, len(frame))

    def features(self, covariates: Covariates, extra: Mapping[str, Floats]) -> Features:
        """The same columns, at other values of the variables."""
        table = _filled(covariates, self._originals).assign(**extra)
        matrix = self._spec.get_model_matrix(table, context=self._functions)
        return self._scaled(_columns(matrix, covariates), len(table))

    def involving(self, variables: Collection[str]) -> Flags:
        """Which columns depend on any of these variables."""
        flagged: set[str] = set()
        for term, positions in self._spec.term_indices.items():
            if any(name in variables for name, _ in _variables(term)):
                flagged.update(self._spec.column_names[position] for position in positions)
        return np.array([name in flagged for name in self.names], dtype=bool)

    def _scaled(self, columns: dict[str, Floats], rows: int) -> Features:
        stacked = Features.stack(columns, rows)
        return Features(stacked.names, (stacked.values - self.centres) / self.scales)


def _variables(term: Any) -> Iterator[tuple[str, bool]]:
    """Each variable, and whether it is compared or asked for an attribute, as a date would be.

    formulaic's `required_variables` misses the x of (x + 1).abs(), and cuts a.b down to a.
    """
    from formulaic.utils.code import sanitize_variable_names

    for factor in term.factors:
        if factor.eval_method.value == "lookup":
            yield factor.expr, False
        elif factor.eval_method.value == "python":
            quoted: dict[str, str] = {}
            nodes = list(ast.walk(ast.parse(sanitize_variable_names(factor.expr, {}, quoted))))
            called = [node.func for node in nodes if isinstance(node, ast.Call)]
            asking = (node for node in nodes if isinstance(node, ast.Compare | ast.Attribute))
            asked = [child for node in asking for child in ast.iter_child_nodes(node)]
            for node in nodes:
                match node:
                    case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                        yield name, node in asked
                    case ast.Name(name) if node not in called:
                        yield quoted.get(name, name), node in asked


def _original(coding: Coding, values: pd.Series) -> Any:
    """A category's own values by code, with missing last; or else the type of its numbers."""
    if coding.levels is None:
        return bool if pd.api.types.is_bool_dtype(values) and not coding.has_missing else float
    distinct = {level_text(v): v.strip() if isinstance(v, str) else v for v in values.unique()}
    levels = [*(distinct[level] for level in coding.levels), *[MISSING] * coding.has_missing]
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        in_order = (distinct.get(level_text(value)) for value in values.cat.categories)
        ranked = [*[MISSING] * coding.has_missing, *(v for v in in_order if v is not None)]
        return pd.Categorical(levels, list(dict.fromkeys(ranked)), ordered=True)
    return pd.Categorical(levels, levels)


def _filled(covariates: Covariates, originals: Mapping[str, Any]) -> pd.DataFrame:
    """The covariates as the table has them, with means and a level of their own for the missing."""
    table = {}
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        original = originals[coding.name]
        if coding.levels is not None:
            table[coding.name] = original[np.nan_to_num(values, nan=len(coding.levels)).astype(int)]
        elif original is Kind.DATE:
            table[coding.name] = from_days(np.nan_to_num(values, nan=coding.fill))
        else:
            table[coding.name] = np.nan_to_num(values, nan=coding.fill).astype(original)
    return pd.DataFrame(table, index=pd.RangeIndex(len(covariates.values)))


def _columns(matrix: pd.DataFrame, covariates: Covariates) -> dict[str, Floats]:
    columns = {name: v.to_numpy(dtype=float) for name, v in matrix.items() if name != "Intercept"}
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        has_level = any(MISSING in name and coding.name in name for name in matrix)
        if coding.has_missing and not has_level:
            columns[f"{coding.name}: {MISSING}"] = np.isnan(values).astype(float)
    return columns


def _explain(text: str, error: Exception, known: list[str]) -> OptionError:
    from formulaic.transforms import TRANSFORMS

    for name in names_in(text):
        if name not in known and name not in TRANSFORMS and name in str(error):
            hint = suggestion(name, known)
            return OptionError(f"The formula {text!r} uses {name!r}, which is unknown. {hint}")
    return _unusable(text, error)


def _unusable(text: str, error: Exception) -> OptionError:
    first_line = str(error).partition("\n")[0]
    return OptionError(f"Cannot use the formula {text!r}: {first_line}")
