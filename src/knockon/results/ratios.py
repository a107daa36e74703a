"""Effects as ratios of two means, and as percentage lift."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knockon.arrays import Ints, ratio
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import Interval, t_interval, t_quantile
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.status import WITHHELD, Verdict, worst
from knockon.results.derived import Derived

ARMS = ("untreated", "treated")
_UNSIGNED = Verdict(WITHHELD, "a ratio needs two means that are above zero, the lower clearly so")


class ArmMeans(Derived):
    def score(self, rows: Ints) -> Iterator[Scored]:
        yield Scored(self.source.sides(rows, 0), [next(_effects(self.source, rows))[2]] * 2)


@dataclass(frozen=True, kw_only=True, eq=False)
class Ratios(Derived):
    """Intervals are for the logarithm, by the delta method, with the effect's allowances."""

    places: list[int]  # of the contrasts among the source's terms
    percent: bool

    def score(self, rows: Ints) -> Iterator[Scored]:
        effects, (shift, scale) = (
            list(_effects(self.source, rows)),
            (1, 100) if self.percent else (0, 1),
        )
        for place in self.places:
            (found, k, verdict, stated), sides = effects[place], self.source.sides(rows, place)
            (below, above), value = sides.values, np.nan
            if not (
                above > 0 and below > t_quantile(sides.dof[0], self.level) * sides.std_errors[0]
            ):
                blank = Estimates.from_errors(value, value, np.zeros((len(self.sample), 1)))
                yield Scored(blank, [worst([verdict, _UNSIGNED])])
                continue
            both = sides.combine(np.array([[-1 / below, -1], [1 / above, 1]]))
            error = both.std_errors[0] * max(ratio(found.std_errors[k], both.std_errors[1]), 1)
            value, dof = above / below, found.dof[k]
            plain = t_interval(found.values[k], found.std_errors[k], dof, self.level)
            room = np.maximum(
                [plain.low - (stated or plain).low, (stated or plain).high - plain.high], 0
            )
            logs = t_interval(np.log(value), error, dof, self.level, *(room / above))
            low, high = (scale * (np.exp(end) - shift) for end in logs[:2])
            values, errors, dofs = np.array(
                [[scale * (value - shift)], [scale * value * error], [dof]]
            )
            influence = np.asarray(both.influence)[:, :1] * scale * value
            estimates = Estimates(values, errors, dofs, influence, self.rule)
            yield Scored(estimates, [verdict], {0: Interval(low, high, logs.p_value)})


def _effects(
    source: Scorer, rows: Ints
) -> Iterator[tuple[Estimates, int, Verdict, Interval | None]]:
    """Each term's batch, its place there, its verdict, and its interval if that is its own."""
    for scored in source.score(rows):
        for k, verdict in enumerate(scored.verdicts or [Verdict()] * len(scored.estimates)):
            yield scored.estimates, k, verdict, scored.intervals.get(k)
