"""Noncompliance: each effect of being assigned, over the same effect on taking the treatment."""

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.inference.estimates import Estimates
from knockon.inference.instruments import judge_instrument
from knockon.inference.status import WITHHELD, Verdict

_NOTHING = 1e-6  # of a change in the share who take it
_UNMOVED = Verdict(WITHHELD, "that contrast does not move who takes the treatment")


def per_complier(
    effects: Estimates, uptake: Estimates, loadings: Floats, contrasts: Flags, level: float
) -> tuple[Estimates, Floats, list[Verdict]]:
    """The ratios, their divisors, and whether each is sure enough. Means stay as they are."""
    moved = contrasts & (np.abs(uptake.values) > _NOTHING)
    divisors = np.where(moved, uptake.values, 1)
    ratios = effects.values / divisors
    influence = (effects.influence - moved * ratios * uptake.influence) / divisors
    found = Estimates.from_influence(ratios, influence, loadings / divisors, effects.rule)

    def verdict(term: int) -> Verdict:
        if not moved[term]:
            return _UNMOVED if contrasts[term] and effects.std_errors[term] else Verdict()
        columns = np.column_stack([uptake.influence[:, term], influence[:, term]])
        pair = uptake.values[term], ratios[term]
        both = Estimates.from_influence(pair, columns, loadings[:, [term, term]], effects.rule)
        return judge_instrument(both, level)[0]

    return found, divisors, list(map(verdict, range(len(found))))
