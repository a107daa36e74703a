"""Several outcomes in one call: one table, joint inference, and negative controls kept apart."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, Self, TypeVar, cast

import pandas as pd

from knockon.arrays import Floats, Ints
from knockon.data.columns import as_frame, as_names, column
from knockon.errors import OptionError, listing, require_choice, require_count
from knockon.inference.scorer import Scored
from knockon.progress import track
from knockon.results import findings
from knockon.results.derived import Derived
from knockon.results.tabulation import Tabulation
from knockon.results.weighted import WeightedEffects
from knockon.reuse import reusing

P = ParamSpec("P")
R = TypeVar("R")

MOST_OUTCOMES = 200
_CONTROLS = "Negative controls, on which there should be no effect"


@dataclass(frozen=True, kw_only=True, eq=False)
class Stacked(Derived):
    parts: list[WeightedEffects]

    def judged(self, rows: Ints | None = None) -> Iterator[Scored]:
        return (scored for part in self.parts for scored in part._scorer.judged(rows))

    def score(self, rows: Ints) -> Iterator[Scored]:
        return (scored for part in self.parts for scored in part._scorer.score(rows))

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        return self.source.outcome_weights(rows, term)

    @property
    def sensitive(self) -> list[int]:
        raise OptionError("sensitivity takes one outcome at a time, as in fit[outcome].")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SeveralOutcomes(WeightedEffects):
    """Effects on several outcomes, told apart by the column `outcome`. `fit["y"]` is one's own fit.

    `negative_controls` holds the effects on the outcomes that treatment cannot have changed.
    """

    fits: Mapping[str, Any]
    negative_controls: "SeveralOutcomes | None" = None

    @classmethod
    def _stack(cls, fits: Mapping[str, Any], controls: Mapping[str, Any]) -> Self:
        first, *_ = parts = list(fits.values())
        terms = [
            term._replace(keys={"outcome": name, **(term.keys or {})})
            for name, fit in fits.items()
            for term in fit._scorer.terms
        ]
        table = pd.concat(
            [fit._table.assign(outcome=name) for name, fit in fits.items()], ignore_index=True
        )
        table.insert(1 + ("group" in table), "outcome", table.pop("outcome"))
        if "group" in table:
            places = table["group"].map(
                {label: k for k, label in enumerate(table["group"].unique())}
            )
            table = table.iloc[places.argsort(kind="stable")].reset_index(drop=True)
        table = table.fillna({"reason": ""}) if "reason" in table else table
        checks = cls._stack(controls, {}) if controls else None
        return cls(
            title=first.title,
            _table=table,
            facts=_merged({name: fit.facts for name, fit in fits.items()}),
            meanings=first.meanings,
            notes=(
                *([] if checks is None else [_verdict(checks)]),
                *findings.status_notes(table),
                *_notes(fits),
            ),
            assumptions=tuple(dict.fromkeys(text for fit in parts for text in fit.assumptions)),
            level=first.level,
            outcome_name=f"{len(fits)} outcomes" if len(fits) > 1 else first.outcome_name,
            headline=first.headline,
            _scorer=Stacked.of(first._scorer, terms, parts=parts),
            _groups=first._groups,
            fits=fits,
            negative_controls=checks,
        )

    def __getitem__(self, name: str) -> Any:
        every = {**self.fits, **(self.negative_controls.fits if self.negative_controls else {})}
        require_choice("The outcome", name, every)
        return every[name]

    def __getattr__(self, name: str) -> Callable[..., Self]:
        """A method of each outcome's fit that gives effects, such as `at` or `by_event_time`."""
        if name.startswith("_") or name == "fits" or not callable(getattr(self._first, name, None)):
            raise AttributeError(
                f"Several outcomes have no {name!r}. Ask one, as in fit[outcome].{name}."
            )
        return functools.partial(self._each, name)

    def means(self) -> Self:
        return self._each("means")

    def ratios(self) -> Self:
        return self._each("ratios")

    def lift(self) -> Self:
        return self._each("lift")

    def tables(self) -> dict[str, pd.DataFrame]:
        if (checks := self.negative_controls) is None:
            return super().tables()
        return super().tables() | {_CONTROLS: checks.tables()["Estimates"]}

    def _each(self, method: str, /, *arguments: Any, **options: Any) -> Self:
        fits, controls = (
            {name: getattr(fit, method)(*arguments, **options) for name, fit in each.items()}
            for each in (self.fits, self.negative_controls.fits if self.negative_controls else {})
        )
        if not all(isinstance(fit, WeightedEffects) for fit in fits.values()):
            raise OptionError(
                f"{method} is for one outcome at a time, as in fit[outcome].{method}()."
            )
        return replace(
            self._stack(fits, controls if method not in ("means", "ratios") else {}),
            call=self.call.then(method, *arguments, **options),
        )

    def _split(self, groups: Any, found: Tabulation | None = None) -> Self:
        fits = {name: fit._split(groups) for name, fit in self.fits.items()}
        return replace(self._stack(fits, {}), _whole=self._whole or self, call=self.call)

    @property
    def outcome_weights(self) -> Floats:
        """Those of the first outcome, as are `estimate` and the diagnostics."""
        return self._first.outcome_weights

    @property
    def _first(self) -> Any:
        return next(iter(self.fits.values()))

    @property
    def _main_row(self) -> pd.Series:
        return self._first._main_row

    def _compared_weights(self) -> dict[str, tuple[Floats, Floats]]:
        return self._first._compared_weights()

    def _compared(self, label: str) -> Any:
        return self._first._compared(label)

    def _diagnostics(self) -> dict[str, Any]:
        return self._first._diagnostics()


def for_each_outcome(function: Callable[P, R]) -> Callable[P, R]:
    """Let an estimator of one outcome take a list of them, and `negative_controls`."""
    signature, one = inspect.signature(function), cast(Callable[..., Any], function)

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        outcomes, controls = (
            as_names(given["outcome"]),
            as_names(given.pop("negative_controls", None)),
        )
        if pd.api.types.is_scalar(given["outcome"]) and not controls:
            return function(*args, **kwargs)
        require_count("The number of outcomes", len(outcomes), most=MOST_OUTCOMES - len(controls))
        if both := set(outcomes) & set(controls):
            raise OptionError(f"{listing(both)} cannot be both an outcome and a negative control.")
        given |= {"data": as_frame(given["data"]), "covariates": as_names(given["covariates"])}
        for name in (names := outcomes + controls):
            column(given["data"], name, "outcome")
        with reusing():
            fits = {
                name: one(**given | {"outcome": name})
                for name in track(names, len(names), "Outcomes")
            }
        return SeveralOutcomes._stack(
            *({name: fits[name] for name in each} for each in (outcomes, controls))
        )

    return run


def _verdict(checks: SeveralOutcomes) -> str:
    """From intervals that hold together, of the terms that the finding would state."""
    table = checks.simultaneous().tidy()
    table = table[table["term"] != "mean"]
    if (failed := table[table["p_value"] < 1 - checks.level]).empty:
        return "The negative controls show no effect, allowing for their number."
    return (
        f"A negative control fails: {listing(failed['outcome'].unique())} shows an effect, even "
        "allowing for their number. What confounds it may confound the findings too."
    )


def _merged(facts: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Each fact once if the outcomes share it, and otherwise for each."""
    merged: dict[str, str] = {}
    for key in dict.fromkeys(key for each in facts.values() for key in each):
        values = {name: each[key] for name, each in facts.items() if key in each}
        alike = len(values) == len(facts) and len(set(values.values())) == 1
        merged |= {key if alike else f"{key}, {name}": value for name, value in values.items()}
    return merged


def _notes(fits: Mapping[str, Any]) -> Iterator[str]:
    own = {name: fit._standing_notes() for name, fit in fits.items()}
    for note in dict.fromkeys(note for notes in own.values() for note in notes):
        names = [name for name, notes in own.items() if note in notes]
        yield note if len(names) == len(fits) else f"For {listing(names)}: {note}"
