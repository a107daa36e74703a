"""Weights that make the observed exposures look like a policy's, and how far they reach."""

from dataclasses import dataclass, field

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.inference.variance import effective_size
from knockon.network.exposure import Exposure
from knockon.network.policies import Policy
from knockon.network.propensity.model import FittedFactor
from knockon.network.propensity.probabilities import log_policy_probability

MIN_EFFECTIVE_UNITS = 10
MIN_MEAN_WEIGHT = 0.5
MAX_CAPPED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class ArmWeights:
    values: Floats  # they sum to 1 if normalised
    capped: Flags
    effective_units: float
    mean: float  # before normalising: the share of the policy that the data reach

    @property
    def capped_share(self) -> float:
        """Of all the weight. Capped units had exposures that the model all but rules out, so an
        arm that rests on them can reach a high mean without resembling the policy."""
        return float(self.values[self.capped].sum() / (self.values.sum() or 1))

    @property
    def supported(self) -> bool:
        enough = self.effective_units >= MIN_EFFECTIVE_UNITS and self.mean >= MIN_MEAN_WEIGHT
        return enough and self.capped_share <= MAX_CAPPED_SHARE


@dataclass(frozen=True, eq=False)
class Weighting:
    exposure: Exposure
    log_propensity: Floats  # of the exposure, and of having an outcome; infinite without one
    factors: tuple[FittedFactor, ...]
    cap: bool
    normalize: bool
    _ratios: dict[Policy, Floats] = field(default_factory=dict)

    def for_arm(self, own: int, policy: Policy, target: Floats, population: Floats) -> ArmWeights:
        """`target` is the population's weights, tilted where the policy favours some units."""
        matches = self.exposure.setting.sample.treatment == own
        tilt = np.divide(target, population, out=np.zeros(len(target)), where=population > 0)
        ratio = self._ratio(policy) * matches * tilt * (population.sum() / target.sum())
        size = np.count_nonzero(population)
        ceiling = (
            max(np.sqrt(size) * np.log(size) / 5, self._floor(own, target)) if self.cap else np.inf
        )
        values = np.minimum(ratio, ceiling) * (population / population.sum())
        mean = float(values.sum())
        if mean < 1e-100:
            return ArmWeights(np.zeros(len(values)), ratio > ceiling, 0.0, 0.0)
        scaled = values / mean
        effective = effective_size(scaled)
        return ArmWeights(scaled if self.normalize else values, ratio > ceiling, effective, mean)

    def _floor(self, own: int, target: Floats) -> float:
        """A rare arm needs large weights even with no confounding, so the cap stays above those."""
        share = target @ (self.exposure.setting.sample.treatment == own) / target.sum()
        return 2 / max(share, 1e-12)

    def _ratio(self, policy: Policy) -> Floats:
        if policy not in self._ratios:
            if len(self._ratios) >= 4:
                self._ratios.clear()
            log_ratio = log_policy_probability(self.exposure, policy) - self.log_propensity
            self._ratios[policy] = np.exp(np.minimum(log_ratio, 200))
        return self._ratios[policy]
