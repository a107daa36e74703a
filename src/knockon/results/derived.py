"""Scorers that stand on another's fitted models."""

from dataclasses import dataclass
from typing import Any, Self

from knockon.arrays import Floats, Ints
from knockon.errors import OptionError
from knockon.inference.scorer import Scorer
from knockon.inference.support import Term


@dataclass(frozen=True, kw_only=True, eq=False)
class Derived(Scorer):
    """Other numbers from the models of a scorer, under its rules."""

    source: Scorer

    @classmethod
    def of(cls, source: Scorer, terms: list[Term], **own: Any) -> Self:
        shared = {
            name: getattr(source, name) for name in ("sample", "support", "rule", "level", "label")
        }
        return cls(**shared, terms=terms, source=source, **own)

    @property
    def population(self) -> Ints:  # type: ignore[override]
        return self.source.population

    def weights_on(self, rows: Ints) -> Floats:
        return self.source.weights_on(rows)

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        raise OptionError(
            "These rows are not weighted sums of outcomes. Ask the fit that they came from."
        )
