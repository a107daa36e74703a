"""Power, found by rehearsing the analysis on assignments drawn from the design."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from knockon.arrays import Floats
from knockon.errors import OptionError, require_choice, require_count, require_level
from knockon.experiment.analysis.contact import MOST_STEPS, Contact, summed_over_arms
from knockon.experiment.analysis.intervals import MARGIN, ArmDifference
from knockon.experiment.planning.blocks import Blocks
from knockon.experiment.planning.criterion import Candidate, Criterion
from knockon.experiment.planning.inputs import feedback_share, number, spillover_sizes, stated_noise
from knockon.experiment.planning.noise import EarlierNoise, Noise, StatedNoise
from knockon.experiment.planning.objective import Objective
from knockon.inference.least_squares import Clusters, Coefficient

ALLOWANCES = ("estimated", "stated", "none")

# Assignments differ most when units are few. The noise around each is known, and cheap to draw.
MOST_ASSIGNMENTS, FEWEST_ASSIGNMENTS, UNIT_BUDGET = 40, 4, 200_000
NOISE_DRAWS = 100_000


@dataclass(frozen=True, eq=False)
class Trial:
    """One assignment. Arrays hold the plain fit, then the corrected one or the plain one again."""

    bias: Floats
    met: Floats  # the error that the example outcomes gave
    covariance: Floats
    reported: Floats
    freedom: Floats
    crossing: float
    corrected: bool


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """An experiment whose spillover runs the same way as its effect, and so hides some of it."""

    objective: Objective
    clusters: Clusters
    blocks: Blocks
    noise: Noise
    uncertainty: float  # the variance of the logarithm of the noise's variance
    spillover: float
    expected: float  # the spillover that the assignment will carry, or infinity
    allowance: str
    steps: int
    level: float

    def interval_ends(self, rng: np.random.Generator) -> Floats:
        """The low and high ends of many simulated intervals, less the true effect."""
        affordable = UNIT_BUDGET // self.objective.units
        count = min(max(affordable, FEWEST_ASSIGNMENTS), MOST_ASSIGNMENTS)
        trials = [self._trial(rng) for _ in range(count)]
        draws, ends = NOISE_DRAWS // count, []
        # So few assignments give the shape of the errors' distribution, but not its spread.
        wanted = np.mean([trial.covariance.diagonal() for trial in trials], axis=0)
        met = np.mean([trial.met**2 for trial in trials], axis=0)
        rescaling = np.sqrt(wanted / np.maximum(met, 1e-300))
        for trial in trials:
            noise = rng.multivariate_normal([0, 0], trial.covariance, draws, "ignore")
            if isinstance(self.noise, StatedNoise):
                ratio = variance_ratios(trial.freedom, draws, rng)
            else:
                # Where neighbours are alike, an assignment's error, standard error and bias go
                # together. So keep the error that it met, blurred as in a smoothed bootstrap.
                blur, signs = (2 * count) ** -0.2, np.resize([1, -1], (draws, 1))
                noise = (1 - blur**2) ** 0.5 * signs * rescaling * trial.met + blur * noise
                ratio = self._variance_to_come(trial.freedom[0], draws, rng)
                noise *= np.sqrt(ratio)
            ends.append(self._ends(trial, trial.bias + noise, trial.reported * ratio))
        return np.hstack(ends)

    def _variance_to_come(self, freedom: float, draws: int, rng: np.random.Generator) -> Floats:
        """The variance of the coming outcomes, over that expected from the earlier ones.

        The part that individuals would have too is known well, so it is taken as a mean. The
        expected variance leans towards the prior's middle: it runs high where that part is most of
        it, and low where it is little. The shift against that was fitted in the study of designs.
        """
        labels = self.clusters.labels
        known = min(4 * self.noise.sd**2 / len(labels) / self.noise.variance(labels), 1)
        shift = max(self.uncertainty * (0.5 - 2.5 * known), np.log(known)) - known / freedom
        return rng.lognormal(shift, (self.uncertainty + 2 / freedom) ** 0.5, (draws, 1))

    def _trial(self, rng: np.random.Generator) -> Trial:
        clusters, objective = self.clusters, self.objective
        treatment = self.blocks.draw(rng)[clusters.labels].astype(float)
        everyone = np.ones(len(treatment), dtype=bool)
        contact = Contact(
            objective.mean_shares, treatment, clusters.labels, everyone, everyone * 1.0, self.steps
        )
        unit_leak = objective.leak(treatment)
        leak, example = self.spillover * unit_leak, self.noise.example(clusters, rng)
        comparison = ArmDifference(example + leak, treatment, np.empty((len(leak), 0)), clusters)
        corrected = comparison.corrected(contact) if self.allowance == "estimated" else None
        fits = [comparison.plain, corrected or comparison.plain]
        covariance, reported = self._variances(comparison, contact, fits, leak)
        return Trial(
            bias=np.array([leak @ fit.weights for fit in fits]),
            met=np.array([example @ fit.weights for fit in fits]),
            covariance=covariance,
            reported=reported,
            freedom=np.array([fit.freedom for fit in fits]),
            crossing=summed_over_arms(np.abs(unit_leak), treatment),
            corrected=corrected is not None,
        )

    def _ends(self, trial: Trial, errors: Floats, reported: Floats) -> Floats:
        margins = special.stdtrit(trial.freedom, (1 + self.level) / 2) * np.sqrt(reported)
        lows, highs = (errors - margins).T, (errors + margins).T
        below = above = self.spillover * trial.crossing if self.allowance == "stated" else 0.0
        if self.allowance == "estimated":
            below = above = MARGIN * self.expected * trial.crossing if trial.crossing else 0.0
            if trial.corrected:
                below = np.clip(lows[0] - lows[1], 0, below)
                above = np.clip(highs[1] - highs[0], 0, above)
        return np.array([lows[0] - below, highs[0] + above])

    def _variances(
        self, comparison: ArmDifference, contact: Contact, fits: list[Coefficient], leak: Floats
    ) -> tuple[Floats, Floats]:
        """The true covariance of the fits, and the variances that they typically report."""
        weights = np.column_stack([fit.weights for fit in fits])
        if isinstance(self.noise, EarlierNoise):
            slopes = [np.empty(0) if fit is fits[0] else comparison.slopes(contact) for fit in fits]
            scores = np.column_stack([contact.cluster_scores(self.noise.values, s) for s in slopes])
            scores *= np.square(weights).sum(axis=0)
            covariance = scores.T @ scores / (1 - 1 / self.clusters.effective_count)
            return covariance, np.square([fit.std_error for fit in fits])
        covariance = self.noise.covariance(weights, self.clusters)
        # The plain fit takes the part of the leak that differs within an arm for noise.
        arms = contact.treatment.astype(int)
        uneven = leak - (np.bincount(arms, leak) / np.bincount(arms))[arms]
        reported = covariance.diagonal().copy()
        reported[0] += np.square(self.clusters.sums(weights[:, 0] * uneven)).sum()
        return covariance, reported


def plan_rehearsal(
    criterion: Criterion,
    chosen: Candidate,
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
    feedback: float | None = None,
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
        at_even_shares = chosen.variance * 4 * criterion.share * (1 - criterion.share)
        noise = EarlierNoise(noise.with_variance(chosen.labels, at_even_shares).values * left)
    else:
        raise OptionError("`pre_outcome` already gives the outcome's spread and correlation.")
    size = criterion.spillovers[-1] if spillover is None else spillover_sizes(spillover)[-1]
    expected = criterion.spillovers[-1] if stated else np.inf
    objective = criterion.objective
    if feedback is not None:
        parts = objective.shares, objective.weights, objective.susceptibility
        objective = Objective(*parts, feedback_share(feedback))
    return Rehearsal(
        objective,
        Clusters(chosen.labels),
        blocks,
        noise,
        chosen.uncertainty,
        size,
        expected,
        allowance,
        steps,
        level,
    )


def variance_ratios(freedom: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Estimated over true variances, by Wilson and Hilferty's approximation to chi-square.

    The columns come from the same residuals, so they run high or low together.
    """
    spread = 2 / (9 * freedom)
    return np.maximum(1 - spread + rng.normal(size=(draws, 1)) * np.sqrt(spread), 0) ** 3
