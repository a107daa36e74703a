"""The effect on a unit of one more treated unit in a ring, with all other treatments as they fell.

With b the ring's slope in the outcome model, r that model's residuals, and N the ring's pairs,

    theta = b + sum over j of psi_j S_j,    S_j = (sum of r_i over the i with j in the ring) / N.

The variance is summed by source j, and so rests on treatment being random, however outcomes depend
on one another. Fitting shrinks the S_j, so the sum is scaled to be right for `Noise`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints, ratio
from knockon.data.ties import Cliques, Ties, pattern
from knockon.inference.estimates import Estimates
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.status import WITHHELD, Verdict, worst
from knockon.inference.support import FEWEST_IN_GROUP, Term
from knockon.inference.variance import effective_size
from knockon.models.regression import Regression
from knockon.network.reach.models import Sources
from knockon.network.reach.noise import Noise
from knockon.network.setting import Setting


class Ring(NamedTuple):
    """What an estimate needs of one ring, for one population."""

    members: Ties  # ones for each unit's neighbours in it
    receiving: Floats  # each unit's weight, over the ring's pairs
    loading: Floats  # the coefficient on each outcome

    def credited(self, residuals: Floats) -> Floats:
        return self.members.T @ (self.receiving[:, None] * residuals)

    @property
    def audience(self) -> Floats:
        """Each source's share of the pairs."""
        return self.members.T @ self.receiving


@dataclass(frozen=True, kw_only=True, eq=False)
class ReachScorer(Scorer):
    setting: Setting
    regression: Regression
    noise: Noise
    sources: Sources
    response: Floats  # weights that let the units with an outcome stand in for the rest
    numbers: Sequence[int]  # of the rings, where 0 is the unit itself
    shared: Verdict

    def score(self, rows: Ints) -> Iterator[Scored]:
        for number in self.numbers:
            ring, sources = self.ring(number, rows), self.sources
            influence = sources.influence(ring.credited(self.regression.residual[:, None]))
            on_sources = sources.scores * ring.audience
            value = ring.loading @ np.nan_to_num(self.sample.outcome)
            found = Estimates.from_influence(value, influence, on_sources, self.rule)
            noise = sources.influence(ring.credited(self.noise.residuals))
            shown = self.rule.spread(noise, np.broadcast_to(on_sources[:, None], noise.shape))
            factor = ratio(self.noise.variance(ring.loading), shown.variance.mean())
            spare = np.count_nonzero(self.regression.weights) - self.regression.glm.rank
            dof = np.minimum(found.dof, np.clip(2 * effective_size(on_sources**2), 1, spare))
            found = replace(found, std_errors=found.std_errors * np.sqrt(factor), dof=dof)
            verdict = worst([self._verdict(number, rows, on_sources), self.shared])
            yield Scored(self.allowing_for_tails(found, ring.loading), [verdict])

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        return self.ring(self.numbers[term], rows).loading

    def ring(self, number: int, rows: Ints) -> Ring:
        setting, target, regression = self.setting, self.weights_on(rows), self.regression
        ties = (sparse.eye_array(len(setting), format="csr"), *setting.rings)[number]
        scale = (1.0, *setting.ring_scales)[number]
        members = ties if isinstance(ties, Cliques) else pattern(ties)
        receiving = ratio(target * self.response, scale * target @ (ties @ self.sources.eligible))
        on_residuals = receiving * (members @ self.sources.scores)
        gradient = -on_residuals @ regression.design.values
        gradient[self._column(number)] += 1 / scale
        return Ring(
            members, receiving, on_residuals + regression.sensitivity(gradient[:, None])[:, 0]
        )

    def _column(self, number: int) -> int:
        return number - len(self.setting.rings) - 1

    def _verdict(self, number: int, rows: Ints, on_sources: Floats) -> Verdict:
        if self.sample.observed[rows].sum() < FEWEST_IN_GROUP:
            return Verdict(
                WITHHELD, f"there are fewer than {FEWEST_IN_GROUP} units with an outcome"
            )
        fewest = min(effective_size(on_sources[self.sources.treated == arm]) for arm in (0, 1))
        if fewest < FEWEST_IN_GROUP:
            return Verdict(WITHHELD, f"one arm has {int(fewest)} effective units in that ring")
        if not np.diag(self.regression.glm.inverse_information)[self._column(number)]:
            return Verdict(WITHHELD, "the covariates and nearer rings decide that ring's treatment")
        eligible = np.flatnonzero(self.sources.eligible * on_sources)
        return self.support.verdict(eligible, Term("sources"), whole=True)
