"""The result of `reach`."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from knockon.arrays import Floats
from knockon.inference.support import Term
from knockon.network.diagnostics import CAPTIONS, map_diagnostic
from knockon.network.reach.scorer import ReachScorer
from knockon.results import plots
from knockon.results.effects import Diagnostic, Effects
from knockon.results.weighted import WeightedEffects

_OWN = "A unit's own treatment"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReachEffects(WeightedEffects):
    """The effect of one more treated neighbour, in each ring."""

    _scorer: ReachScorer

    @cached_property
    def direct(self) -> Effects:
        """The effect of a unit's own treatment, from the same models."""
        scorer = replace(self._scorer, numbers=[0], terms=[Term("direct", arms=())])
        meaning = {"direct": "The effect of a unit's own treatment, with the others' as they were."}
        own = WeightedEffects._of(scorer, _OWN, meanings=meaning, assumptions=self.assumptions)
        return replace(own if self._groups is None else own._split(self._groups), call=self.call)

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {_OWN: self.direct.tables()["Estimates"]}

    def figures(self) -> dict[str, "plots.Figure"]:
        mapped = self._groups is None and "map" in self._diagnostics()
        return {"Estimates": self.plot(), **({CAPTIONS["map"]: self.plot("map")} if mapped else {})}

    def _plot(self) -> "plots.Figure":
        if self._groups is not None:
            return super()._plot()
        names, band = ring_names(self._scorer), self.simultaneous().tidy()
        return plots.network.plot_reach(self._table, band, names, self.outcome_name, self.level)

    def _diagnostics(self) -> dict[str, Diagnostic]:
        return super()._diagnostics() | map_diagnostic(self._scorer.setting)

    def _weight_table(self) -> pd.DataFrame:
        """Each source's weight in each ring."""
        tables = [
            pd.DataFrame(
                {
                    "arm": f"{arm}, {ring}",
                    "unit": self.sample.labels,
                    "weight": weights * len(weights),
                }
            )
            for ring, sides in self._compared_weights().items()
            for arm, weights in zip(("treated", "untreated"), sides, strict=True)
        ]
        return pd.concat(tables).query("weight > 0").reset_index(drop=True)

    def _compared_weights(self) -> dict[str, tuple[Floats, Floats]]:
        """Treated against untreated sources, each counted by the units that it reaches."""
        scorer, sides = self._scorer, {}
        for number in scorer.numbers:
            signed = scorer.sources.scores * scorer.ring(number, scorer.population).audience
            if signed.min() < 0 < signed.max():
                sides[f"ring {number}"] = signed.clip(min=0), (-signed).clip(min=0)
        return sides


def ring_names(scorer: ReachScorer) -> list[str]:
    network = scorer.setting.network
    if (places := network.places) is not None:
        return list(map(places.points.length_text, (0, *places.within), places.within))
    if network.groups is not None:
        return ["the rest of the group"]
    return ["1 step" if number == 1 else f"{number} steps" for number in scorer.numbers]
