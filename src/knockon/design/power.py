"""Power, found by rehearsing the analysis on assignments drawn from the design."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from knockon.arrays import Floats, Ints
from knockon.design.blocks import Blocks
from knockon.design.criterion import Criterion
from knockon.design.exposure import Exposure
from knockon.design.inputs import number, spillover_sizes, stated_noise
from knockon.design.intervals import Comparison
from knockon.design.noise import EarlierNoise, Noise, StatedNoise
from knockon.design.objective import Objective
from knockon.design.regression import Clusters
from knockon.errors import OptionError, require_choice, require_level

ALLOWANCES = ("estimated", "stated", "none")

# Assignments differ most when units are few. The noise around each is known, and cheap to draw.
MOST_ASSIGNMENTS, FEWEST_ASSIGNMENTS, UNIT_BUDGET = 40, 4, 1_000_000
NOISE_DRAWS = 100_000


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """An experiment whose spillover runs the same way as its effect, and so hides some of it."""

    objective: Objective
    clusters: Clusters
    blocks: Blocks
    noise: Noise
    spillover: float
    allowance: str
    steps: int
    level: float

    def interval_ends(self, rng: np.random.Generator) -> Floats:
        """The low and high ends of many simulated intervals, less the true effect."""
        affordable = UNIT_BUDGET // self.objective.units
        count = min(max(affordable, FEWEST_ASSIGNMENTS), MOST_ASSIGNMENTS)
        return np.hstack([self._one_assignment(NOISE_DRAWS // count, rng) for _ in range(count)])

    def _one_assignment(self, draws: int, rng: np.random.Generator) -> Floats:
        clusters = self.clusters
        treatment = self.blocks.draw(rng)[clusters.labels].astype(float)
        exposure = Exposure.of_design(self.objective, treatment, clusters.labels, self.steps)
        leak = self.spillover * exposure.gaps[:, 0]
        outcome = self.noise.example(clusters, rng) + leak
        comparison = Comparison(outcome, treatment, np.empty((len(outcome), 0)), clusters)
        fits, slopes = [comparison.plain], [np.empty(0)]
        if self.allowance == "estimated":
            corrected = comparison.corrected(exposure)
            if corrected is None:
                return np.tile([[-np.inf], [np.inf]], draws)
            fits.append(corrected)
            slopes.append(comparison.slopes(exposure))

        weights = np.column_stack([fit.weights for fit in fits])
        covariance = clustered = self.noise.covariance(weights, clusters)
        if isinstance(self.noise, EarlierNoise):
            # Real outcomes are correlated across cut ties too.
            scores = np.column_stack(
                [exposure.cluster_scores(self.noise.values, s) for s in slopes]
            )
            scores *= np.square(weights).sum(axis=0)
            covariance = scores.T @ scores / (1 - 1 / clusters.effective_count)
        errors = rng.multivariate_normal(leak @ weights, covariance, draws, check_valid="ignore")

        reported = np.maximum(covariance.diagonal(), clustered.diagonal())
        # The plain fit takes the part of the leak that differs within an arm for noise.
        arms = treatment.astype(int)
        uneven = leak - (np.bincount(arms, leak) / np.bincount(arms))[arms]
        reported[0] += np.square(clusters.sums(weights[:, 0] * uneven)).sum()
        freedom = np.array([fit.freedom for fit in fits])
        margins = special.stdtrit(freedom, (1 + self.level) / 2) * np.sqrt(
            reported * variance_luck(freedom, draws, rng)
        )
        if self.allowance == "stated":
            margins += self.spillover * exposure.crossing
        return np.array([(errors - margins).min(axis=1), (errors + margins).max(axis=1)])


def plan_rehearsal(
    criterion: Criterion,
    labels: Ints,
    blocks: Blocks,
    *,
    allowance: str = "estimated",
    explained: float = 0.0,
    feedback: bool = True,
    level: float = 0.95,
    spillover: float | None = None,
    outcome_sd: float | None = None,
    correlation: float | None = None,
) -> Rehearsal:
    """Check the options of `power`, and fill in the rest from the design."""
    require_choice("allowance", allowance, ALLOWANCES)
    require_level(level)
    if len(blocks.strata) * min(blocks.share, 1 - blocks.share) < 2:
        raise OptionError(
            f"With {len(blocks.strata)} clusters an arm may have only one, and then there is no "
            "test. Raise `min_clusters`."
        )
    left = (1 - number("explained", explained, high=1, ends="[)")) ** 0.5
    noise = criterion.noise
    if isinstance(noise, StatedNoise):
        noise = stated_noise(noise, outcome_sd, correlation)
        noise = StatedNoise(noise.sd * left, noise.correlation)
    elif outcome_sd is None and correlation is None:
        noise = EarlierNoise(noise.values * left)
    else:
        raise OptionError("`pre_outcome` already gives the outcome's spread and correlation.")
    size = criterion.spillovers[-1] if spillover is None else spillover_sizes(spillover)[-1]
    steps = 2 if feedback else 1
    return Rehearsal(
        criterion.objective, Clusters(labels), blocks, noise, size, allowance, steps, level
    )


def variance_luck(freedom: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Estimated over true variances, by Wilson and Hilferty's approximation to chi-square.

    The columns come from the same residuals, so they run high or low together.
    """
    spread = 2 / (9 * freedom)
    return np.maximum(1 - spread + rng.normal(size=(draws, 1)) * np.sqrt(spread), 0) ** 3
