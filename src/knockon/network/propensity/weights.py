"""Weights that make the observed exposures look like a policy's, and how far they reach."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.inference.support import weights_shortfall
from knockon.inference.variance import effective_size
from knockon.models.response import Response
from knockon.network.exposure import Exposure
from knockon.network.policies import Policy
from knockon.network.propensity.groups import GroupFactor
from knockon.network.propensity.model import FittedFactor
from knockon.network.propensity.probabilities import log_policy_probability


@dataclass(frozen=True, eq=False)
class ArmWeights:
    values: Floats  # they sum to 1 if normalised
    capped: Flags
    effective_units: float
    mean: float  # before normalising: the share of the policy that the data reach
    effective_groups: float = np.inf
    randomised: bool = False

    @cached_property
    def shortfall(self) -> str:
        """Why these weights do not support their arm, or nothing if they do."""
        capped_share = self.values[self.capped].sum() / (self.values.sum() or 1)
        return weights_shortfall(
            self.effective_units, self.mean, capped_share, self.effective_groups, self.randomised
        )


@dataclass(frozen=True, eq=False)
class Weighting:
    exposure: Exposure
    log_propensity: Floats  # of the exposure, and of having an outcome; infinite without one
    factors: tuple[FittedFactor | GroupFactor | Response, ...]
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
            return ArmWeights(np.zeros(len(values)), ratio > ceiling, 0.0, 0.0, 0.0)
        scaled, setting = values / mean, self.exposure.setting
        return ArmWeights(
            scaled if self.normalize else values,
            ratio > ceiling,
            effective_size(scaled),
            mean,
            effective_size(np.bincount(setting.groups.codes, scaled)) if setting.groups else np.inf,
            randomised=setting.sample.chance is not None,
        )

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
