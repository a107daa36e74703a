"""Power, found by rehearsing the analysis on assignments drawn from the design."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from knockon.arrays import Floats, Ints
from knockon.design.blocks import Blocks
from knockon.design.criterion import Criterion
from knockon.design.exposure import MOST_STEPS, Exposure, summed_over_arms
from knockon.design.inputs import number, spillover_sizes, stated_noise
from knockon.design.intervals import MARGIN, Comparison
from knockon.design.noise import EarlierNoise, Noise, StatedNoise
from knockon.design.objective import Objective
from knockon.design.regression import Clusters, Coefficient
from knockon.errors import OptionError, require_choice, require_count, require_level

ALLOWANCES = ("estimated", "stated", "none")

# Assignments differ most when units are few. The noise around each is known, and cheap to draw.
MOST_ASSIGNMENTS, FEWEST_ASSIGNMENTS, UNIT_BUDGET = 40, 4, 200_000
NOISE_DRAWS = 100_000


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """An experiment whose spillover runs the same way as its effect, and so hides some of it."""

    objective: Objective
    clusters: Clusters
    blocks: Blocks
    noise: Noise
    spillover: float
    expected: float  # the spillover that the assignment will carry, or infinity
    allowance: str
    steps: int
    level: float

    def interval_ends(self, rng: np.random.Generator) -> Floats:
        """The low and high ends of many simulated intervals, less the true effect."""
        affordable = UNIT_BUDGET // self.objective.units
        count = min(max(affordable, FEWEST_ASSIGNMENTS), MOST_ASSIGNMENTS)
        return np.hstack([self._one_assignment(NOISE_DRAWS // count, rng) for _ in range(count)])

    def _one_assignment(self, draws: int, rng: np.random.Generator) -> Floats:
        clusters, objective = self.clusters, self.objective
        treatment = self.blocks.draw(rng)[clusters.labels].astype(float)
        everyone = np.ones(len(treatment), dtype=bool)
        exposure = Exposure(
            objective.mean_shares, treatment, clusters.labels, everyone, everyone * 1.0, self.steps
        )
        contact = objective.leak(treatment)
        leak, crossing = self.spillover * contact, summed_over_arms(np.abs(contact), treatment)
        outcome = self.noise.example(clusters, rng) + leak
        comparison = Comparison(outcome, treatment, np.empty((len(outcome), 0)), clusters)
        fits = [comparison.plain]
        corrected = comparison.corrected(exposure) if self.allowance == "estimated" else None
        if corrected is not None:
            fits.append(corrected)

        means = [leak @ fit.weights for fit in fits]
        covariance, reported = self._variances(comparison, exposure, fits, leak)
        errors = rng.multivariate_normal(means, covariance, draws, check_valid="ignore")
        freedom = np.array([fit.freedom for fit in fits])
        quantiles = special.stdtrit(freedom, (1 + self.level) / 2)
        if isinstance(self.noise, StatedNoise):
            reported = reported * variance_luck(freedom, draws, rng)
        margins = quantiles * np.sqrt(reported)
        lows, highs = (errors - margins).T, (errors + margins).T

        below = above = self.spillover * crossing if self.allowance == "stated" else 0.0
        if self.allowance == "estimated":
            below = above = MARGIN * self.expected * crossing if crossing else 0.0
            if corrected is not None:
                below = np.clip(lows[0] - lows[1], 0, below)
                above = np.clip(highs[1] - highs[0], 0, above)
        return np.array([lows[0] - below, highs[0] + above])

    def _variances(
        self, comparison: Comparison, exposure: Exposure, fits: list[Coefficient], leak: Floats
    ) -> tuple[Floats, Floats]:
        """The true covariance of the fits, and the variances that they typically report."""
        weights = np.column_stack([fit.weights for fit in fits])
        if isinstance(self.noise, EarlierNoise):
            slopes = [np.empty(0), comparison.slopes(exposure)][: len(fits)]
            scores = np.column_stack(
                [exposure.cluster_scores(self.noise.values, s) for s in slopes]
            )
            scores *= np.square(weights).sum(axis=0)
            covariance = scores.T @ scores / (1 - 1 / self.clusters.effective_count)
            # Standard errors from real outcomes have had their luck already.
            return covariance, np.square([fit.std_error for fit in fits])
        covariance = self.noise.covariance(weights, self.clusters)
        # The plain fit takes the part of the leak that differs within an arm for noise.
        arms = exposure.treatment.astype(int)
        uneven = leak - (np.bincount(arms, leak) / np.bincount(arms))[arms]
        reported = covariance.diagonal().copy()
        reported[0] += np.square(self.clusters.sums(weights[:, 0] * uneven)).sum()
        return covariance, reported


def plan_rehearsal(
    criterion: Criterion,
    labels: Ints,
    blocks: Blocks,
    stated: bool,
    *,
    allowance: str = "estimated",
    explained: float = 0.0,
    steps: int = 2,
    level: float = 0.95,
    spillover: float | None = None,
    outcome_sd: float | None = None,
    correlation: float | None = None,
) -> Rehearsal:
    """Check the options of `power`, and fill in the rest from the design."""
    require_choice("allowance", allowance, ALLOWANCES)
    require_level(level)
    require_count("steps", steps, most=MOST_STEPS)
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
    expected = criterion.spillovers[-1] if stated else np.inf
    return Rehearsal(
        criterion.objective,
        Clusters(labels),
        blocks,
        noise,
        size,
        expected,
        allowance,
        steps,
        level,
    )


def variance_luck(freedom: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Estimated over true variances, by Wilson and Hilferty's approximation to chi-square.

    The columns come from the same residuals, so they run high or low together.
    """
    spread = 2 / (9 * freedom)
    return np.maximum(1 - spread + rng.normal(size=(draws, 1)) * np.sqrt(spread), 0) ** 3
