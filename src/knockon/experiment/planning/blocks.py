"""Drawing which clusters are treated."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from knockon.arrays import Flags, Ints
from knockon.errors import OptionError, require_choice
from knockon.experiment.planning.noise import EarlierNoise, Noise


@dataclass(frozen=True)
class Blocks:
    """Clusters sorted into strata. Each is treated with probability `share`, exactly."""

    strata: Ints
    share: float

    def draw(self, rng: np.random.Generator) -> Flags:
        """Whether each cluster is treated. A stratum's quota is its share, rounded at random."""
        sizes = np.bincount(self.strata)
        ends = np.cumsum(sizes)
        quotas = np.diff(np.floor(ends * self.share + rng.uniform(1e-9, 1 - 1e-9)), prepend=0)
        order = np.argsort(self.strata + rng.random(len(self.strata)) / 2)
        treated = np.empty(len(order), dtype=bool)
        treated[order] = np.arange(len(order)) < np.repeat(ends - sizes + quotas, sizes)
        return treated


def stratify_clusters(
    labels: Ints, noise: Noise, share: float, stratify: str | None, seed: int
) -> Blocks:
    """The smallest strata of similar clusters that can each fill both arms."""
    require_choice("stratify", stratify, ("size", "pre_outcome", None))
    key = np.bincount(labels).astype(float)
    count, size = len(key), ceil(1 / min(share, 1 - share) - 1e-9)
    if count < size:
        raise OptionError(
            f"Treating a share of {share:g} takes at least {size:,} clusters, or an arm could be "
            f"empty, and the design has {count:,}. Raise `min_clusters`, or treat nearer to half."
        )
    if stratify == "pre_outcome":
        if not isinstance(noise, EarlierNoise):
            raise OptionError(
                "To stratify on earlier outcomes, make the design with `pre_outcome`."
            )
        # A cluster moves its arm's mean by its total, not by its own mean.
        key = np.bincount(labels, noise.values)
    strata = np.zeros(count, dtype=np.int64)
    if stratify is not None:
        largest_first = np.lexsort((np.random.default_rng(seed).random(count), -key))
        strata[largest_first] = np.minimum(np.arange(count) // size, count // size - 1)
    return Blocks(strata, share)
