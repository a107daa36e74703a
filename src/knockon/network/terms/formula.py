"""A model's columns from a formula, which may use neighbours' sums and means."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints, ratio
from knockon.data.covariates import Covariates, Features
from knockon.data.formulas import NEIGHBOUR_CALL, Formula, names_in
from knockon.errors import OptionError
from knockon.network.exposure import Exposure
from knockon.network.terms.default import (
    INTERCEPT,
    exposure_variables,
    side_by_side,
)

_ROWS_TRIED = 200


@dataclass(frozen=True, eq=False)
class FormulaTerms:
    exposure: Exposure
    formula: Formula
    summaries: tuple[tuple[str, Formula], ...]  # "sum" or "mean", and of what
    varies: Flags  # for each of the formula's columns
    own_covariates: Covariates
    surroundings: dict[str, Floats]  # degree, and the summaries' values
    fixed: Features

    summary = ""

    @classmethod
    def build(cls, exposure: Exposure, text: str, *, for_outcome: bool) -> "FormulaTerms":
        """An outcome formula without own or neighbours' treatment gets their default terms."""
        setting, sample = exposure.setting, exposure.setting.sample
        forbidden = {sample.outcome_name, sample.treatment_name, setting.sent_name}
        text, calls = _lift_neighbour_calls(text, setting.sent_name)
        summaries = []
        for placeholder, (kind, inner) in calls.items():
            summary = Formula.learn(inner, sample.frame, forbidden=forbidden)[0]
            summaries.append((kind, summary))
            quoted = " + ".join(f"`neighbour_{kind}({name})`" for name in summary.names)
            text = text.replace(placeholder, f"({quoted or 1})")
        everyone = np.arange(len(setting))
        moving = exposure_variables(exposure, everyone, exposure.treated(setting.sent))
        used, own = names_in(text), f"`{sample.treatment_name}`"
        if for_outcome:
            text += "" if sample.treatment_name in used else f" + {own}"
            if not moving.keys() & used:
                text += f" + {' + '.join(moving)} + {own}:treated_share"
            moving[sample.treatment_name] = sample.treatment
        surroundings = _surroundings(exposure, summaries, sample.frame)
        formula, features = Formula.learn(
            text, sample.frame, forbidden=forbidden, extra=surroundings | moving
        )
        varies = formula.involving(moving)
        if not for_outcome and set(np.array(formula.names)[varies]) - {"treated_count"}:
            raise OptionError(
                "The treatment model has neighbours' treatment as a plain sum, and adds that "
                "itself: no other form gives a joint law. Take it out of the formula."
            )
        fixed = _fixed(features, varies)
        terms = cls(
            exposure, formula, tuple(summaries), varies, formula.covariates, surroundings, fixed
        )
        if for_outcome:
            terms._require_row_by_row(features.select(varies))
            terms._require_every_exposure()
        return terms

    @property
    def covariates(self) -> Covariates:
        formulas = [self.formula, *(summary for _, summary in self.summaries)]
        names = dict.fromkeys(name for formula in formulas for name in formula.covariates.names)
        return self.exposure.setting.sample.covariates_named(list(names), as_amounts=False)

    def varying(self, units: Ints, own: Floats, treated: Floats) -> Features:
        return self._features(units, own, treated).select(self.varies)

    def at(self, frame: pd.DataFrame) -> "FormulaTerms":
        moved = replace(
            self,
            own_covariates=self.own_covariates.like(frame),
            surroundings=_surroundings(self.exposure, list(self.summaries), frame),
        )
        setting = self.exposure.setting
        observed = setting.sample.treatment, self.exposure.treated(setting.sent)
        features = moved._features(np.arange(len(setting)), *observed)
        return replace(moved, fixed=_fixed(features, self.varies))

    def scaling(self, name: str) -> tuple[float, float]:
        if name not in self.formula.names:
            return 0.0, 1.0
        position = self.formula.names.index(name)
        return self.formula.centres[position], self.formula.scales[position]

    def _require_row_by_row(self, observed: Features) -> None:
        """A term such as `a - a.mean()` would be centred afresh under every policy."""
        setting = self.exposure.setting
        own, treated = setting.sample.treatment, self.exposure.treated(setting.sent)
        for arm in (0, 1):
            units = np.flatnonzero(own == arm)
            units = units[np.argsort(treated[units, 0])[: min(_ROWS_TRIED, len(units) // 2 + 1)]]
            with np.errstate(all="ignore"):
                again = self.varying(units, own[units], treated[units]).values
            same = np.isclose(again, observed.values[units]).all(axis=0)
            if not same.all():
                raise OptionError(
                    f"The formula's {observed.names[same.argmin()]!r} depends on other rows, so "
                    "its meaning would change with the policy. Use center(...) or scale(...), or "
                    "write the number out."
                )

    def _require_every_exposure(self) -> None:
        """A policy may treat none of a unit's neighbours or all, which the data need not show."""
        from formulaic.errors import DataMismatchWarning, FormulaicError

        own, sizes = self.exposure.setting.sample.treatment, self.exposure.ring_sizes
        for treated in (np.zeros(sizes.shape), sizes.astype(float)):
            try:
                with warnings.catch_warnings(), np.errstate(all="ignore"):
                    warnings.simplefilter("error", DataMismatchWarning)
                    columns = self.varying(np.arange(len(own)), own, treated)
            except (FormulaicError, DataMismatchWarning):
                columns = None
            if columns is None or not np.isfinite(columns.values).all():
                raise OptionError(
                    "The outcome formula has no value when none or all of a unit's neighbours are "
                    "treated, as a policy may have them. Keep a category, spline or logarithm of "
                    "the exposure to the observed range, as in C(np.minimum(treated_count, 3))."
                )

    def _features(self, units: Ints, own: Floats, treated: Floats) -> Features:
        variables = {name: values[units] for name, values in self.surroundings.items()}
        variables |= exposure_variables(self.exposure, units, treated)
        variables[self.exposure.setting.sample.treatment_name] = own
        return self.formula.features(self.own_covariates.take(units), variables)


def _lift_neighbour_calls(text: str, sent_name: str) -> tuple[str, dict[str, tuple[str, str]]]:
    """Swap each neighbour_sum(...) for a placeholder, since it needs the whole table at once."""
    calls: dict[str, tuple[str, str]] = {}
    while match := NEIGHBOUR_CALL.search(text):
        depth = np.cumsum([(c == "(") - (c == ")") for c in text[match.end() :]])
        if not (depth < 0).any():
            raise OptionError(f"The formula {text!r} lacks a closing bracket.")
        end = match.end() + int(np.argmax(depth < 0))
        kind, inner = match[1], text[match.end() : end].strip()
        if inner.strip("`") == sent_name:
            placeholder = "treated_count" if kind == "sum" else "treated_share"
        else:
            placeholder = f"<{len(calls)}>"
            calls[placeholder] = kind, inner
        text = text[: match.start()] + placeholder + text[end + 1 :]
    return text, calls


def _surroundings(
    exposure: Exposure, summaries: list[tuple[str, Formula]], frame: pd.DataFrame
) -> dict[str, Floats]:
    neighbours, degree = exposure.setting.rings[0], exposure.setting.ring_sizes[:, 0]
    variables = {} if "degree" in frame.columns else {"degree": degree}
    for kind, summary in summaries:
        scaled = summary.features(summary.covariates.like(frame), {}).values
        sums = neighbours @ (scaled * summary.scales + summary.centres)
        values = sums if kind == "sum" else ratio(sums, degree[:, None])
        variables |= {
            f"neighbour_{kind}({n})": v for n, v in zip(summary.names, values.T, strict=True)
        }
    return variables


def _fixed(features: Features, varies: Flags) -> Features:
    intercept = Features((INTERCEPT,), np.ones((len(features.values), 1)))
    return side_by_side(intercept, features.select(~varies))
