"""How far an assignment leaves each unit in contact with the other arm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from knockon.arrays import Flags, Floats, Ints
from knockon.experiment.walks import walks_across

MOST_STEPS = 5


@dataclass(frozen=True, eq=False)
class Contact:
    """An assignment on a network. Every unit is a neighbour, but only those `used` are analysed.

    `scale` is how much of the spillover each unit takes, and `steps` how far it is followed.
    """

    shares: sparse.csr_array
    treatment: Floats
    labels: Ints
    used: Flags
    scale: Floats
    steps: int

    @cached_property
    def across(self) -> Floats:
        """The share of a unit's walks that end in the other arm, with a column for each length."""
        walks = np.column_stack(list(walks_across(self.shares, self.treatment, self.steps)))
        return (walks * self.scale[:, None])[self.used]

    @property
    def gaps(self) -> Floats:
        """The share of neighbours treated, less what it would be if all were in the unit's arm."""
        return self.across * (1 - 2 * self.treatment[self.used, None])

    @property
    def crossing(self) -> float:
        """The largest bias that a spillover of one could give the difference in means."""
        return summed_over_arms(self.across[:, 0], self.treatment[self.used])

    def cluster_scores(self, residuals: Floats, slopes: Floats) -> Floats:
        """Each cluster's part in `(treatment - gaps @ slopes) @ residuals`.

        That sum is linear in the clusters' treatments, which were drawn at random. So the parts
        are uncorrelated even where residuals are correlated across cut ties.
        """
        total = np.zeros(len(self.used))
        total[self.used] = residuals
        felt = passed_back = total * self.scale
        reach = np.ones(len(total))
        for slope in slopes:
            passed_back, reach = self.shares.T @ passed_back, self.shares @ reach
            total -= slope * (passed_back - reach * felt)
        return np.bincount(self.labels, total * (self.treatment - self.treatment.mean()))


def summed_over_arms(values: Floats, treatment: Floats) -> float:
    """The mean among the treated plus the mean among the rest."""
    return float(values[treatment == 1].mean() + values[treatment == 0].mean())
