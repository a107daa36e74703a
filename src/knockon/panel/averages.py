"""Averages of comparisons, whose influences count the chance in each cohort's size."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from knockon.arrays import Floats, Ints
from knockon.inference.status import EXTRAPOLATED, WITHHELD, Verdict, worst
from knockon.inference.support import EXTRAPOLATE_ABOVE
from knockon.panel.effect import Effect

COHORT, EVENT_TIME, TIME, RING = "cohort", "event_time", "time", "ring"


class Shares(NamedTuple):
    """An average, as coefficients on the comparisons that have an estimate."""

    places: Ints
    on_effects: Floats  # which sum to 1
    on_sizes: Floats  # its derivative in the weight of each one's members


class Pooled(NamedTuple):
    """An average, with vectors that have an entry for every unit."""

    value: float
    influence: Floats
    loading: Floats
    residual: Floats
    members: Floats  # the weights of the units that it is the effect on, which sum to 1


def shares_of(
    places: Ints,
    keys: Mapping[str, Ints],
    effects: Mapping[int, Effect],
    weights: Floats,
    across: str | None,
) -> Shares:
    """With N the weight of a comparison's members, and f a factor,

        average = sum of f N theta / sum of f N.

    Usually f is 1, so every treated unit and period counts alike. `across` cohorts it is one over
    the number of the cohort's periods, so every unit does. `across` event times, the result is the
    plain mean of such an average for each.
    """
    places = np.array([p for p in places if effects[p].verdict.status != WITHHELD], dtype=np.int64)
    values = np.array([effects[place].value for place in places])
    sizes = np.array([weights[effects[place].members].sum() for place in places])
    factors, strata = np.ones(len(places)), np.zeros(len(places), dtype=np.int64)
    if across == COHORT:
        times = pd.Series(keys[TIME][places]).groupby(keys[COHORT][places])
        factors /= times.transform("nunique").to_numpy()
    elif across == EVENT_TIME:
        strata = np.unique(keys[EVENT_TIME][places], return_inverse=True)[1]
    totals = np.bincount(strata, factors * sizes)
    means = np.bincount(strata, factors * sizes * values) / totals
    scale = factors / totals[strata] / max(len(totals), 1)
    return Shares(places, scale * sizes, scale * (values - means[strata]))


def pool(shares: Shares, effects: Mapping[int, Effect], weights: Floats) -> Pooled:
    """influence = sum over comparisons of s influence + (d average / d N) weight of a member."""
    value, (influence, loading, residual, members) = 0.0, np.zeros((4, len(weights)))
    for place, share, on_size in zip(*shares, strict=True):
        effect = effects[place]
        value, own = value + share * effect.value, weights.take(effect.members)
        for sign, units, *vectors in effect.vectors:
            units = units.astype(np.int64)
            for total, vector in zip((influence, loading, residual), vectors, strict=True):
                np.add.at(total, units, np.multiply(vector, sign * share, dtype=float))
        np.add.at(influence, effect.members, on_size * own)
        np.add.at(members, effect.members, share / own.sum() * own)
    return Pooled(value, influence, loading, residual, members)


def pooled_verdict(shares: Shares, effects: Mapping[int, Effect]) -> Verdict:
    """That of the comparisons, of which a few may be extrapolated."""
    verdicts = [effects[place].verdict for place in shares.places]
    extrapolated = np.array([verdict.status == EXTRAPOLATED for verdict in verdicts])
    if (verdict := worst(verdicts)).status != EXTRAPOLATED or len(verdicts) == 1:
        return verdict
    if (share := shares.on_effects @ extrapolated) <= EXTRAPOLATE_ABOVE:
        return Verdict()
    largest = verdicts[int((shares.on_effects * extrapolated).argmax())]
    return Verdict(EXTRAPOLATED, f"in {share:.0%} of the average, {largest.reason}")
