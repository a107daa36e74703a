"""Logistic regression with a normal intercept for each group, by adaptive Gauss-Hermite quadrature.

With u standard normal for each group, P(A = 1 | u) = expit(x'beta + sigma u). As the coefficient
of u, sigma may pass through zero, and so needs no constraint.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from knockon.arrays import Floats, Ints
from knockon.models.glm import MILD_PENALTY, Glm, invert, weighted_gram

_NODES, _NODES_IN_LARGE, _LARGE_GROUP = 11, 5, 50
_MOST_STEPS, _LONGEST_STEP = 60, 2.0  # the second in log odds
_CONVERGED = 1e-8  # the gain left in log likelihood for each unit, near the quadrature's own error


class Quadrature(NamedTuple):
    """The posterior of each group's u, with a row for each node."""

    nodes: Floats
    weights: Floats
    log_likelihood: Floats  # of each group's treatments


@dataclass(frozen=True, eq=False)
class RandomIntercepts:
    design: Floats
    target: Floats
    groups: Ints
    parameters: Floats  # beta, then sigma
    kept: Ints  # those that are not collinear

    @classmethod
    def fit(cls, design: Floats, target: Floats, groups: Ints, pooled: Glm) -> "RandomIntercepts":
        """By Newton's method, from a `pooled` fit that ignores the groups."""
        kept = np.flatnonzero(np.append(np.diag(pooled.inverse_information), 1))
        model = cls(design, target, groups, np.append(pooled.coefficients, 0.7), kept)
        for _ in range(_MOST_STEPS):
            score = model.total(*model.residuals) - model._ridge * model.parameters
            step = model.inverse_information @ score
            if score @ step < _CONVERGED * len(target):
                break
            step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
            halved = (replace(model, parameters=model.parameters + step / 2**k) for k in range(8))
            better = next((each for each in halved if each._objective > model._objective), None)
            if better is None:  # what is left is the quadrature's own error
                break
            model = better
        return model

    @cached_property
    def fields(self) -> Floats:
        return self.design @ self.parameters[:-1]

    @property
    def sigma(self) -> float:
        return abs(float(self.parameters[-1]))

    @cached_property
    def posterior(self) -> Quadrature:
        groups, sigma, signs = self.groups, self.parameters[-1], 2 * self.target - 1
        large = np.median(np.bincount(groups)) >= _LARGE_GROUP
        standard, masses = np.polynomial.hermite_e.hermegauss(_NODES_IN_LARGE if large else _NODES)
        modes, curvature = group_modes(self.fields, self.target, groups, sigma)
        nodes = modes + np.outer(standard, curvature**-0.5)
        fits = [
            np.bincount(groups, log_expit(signs * (self.fields + sigma * u[groups]))) for u in nodes
        ]
        rule = np.log(masses / masses.sum()) + standard**2 / 2
        terms = np.array(fits) - nodes**2 / 2 + rule[:, None] - np.log(curvature) / 2
        total = logsumexp(terms, axis=0)
        return Quadrature(nodes, np.exp(terms - total), total)

    @property
    def residuals(self) -> tuple[Floats, Floats]:
        """Each unit's part of the score: E[A - p] times x for beta, and E[u (A - p)] for sigma."""
        return self._derivatives[0], self._derivatives[1]

    @property
    def inverse_information(self) -> Floats:
        return self._derivatives[2]

    def total(self, on_fields: Floats, on_sigma: Floats) -> Floats:
        """From derivatives in each unit's log odds and in sigma, to those in the parameters."""
        return np.concatenate([self.design.T @ on_fields, on_sigma.sum(axis=0, keepdims=True)])

    def influence(self, gradient: Floats) -> Floats:
        """Each unit's, on functions of the parameters: one to a column."""
        moved, (plain, scaled) = self.inverse_information @ gradient, self.residuals
        return (self.design @ moved[:-1]) * plain[:, None] + np.outer(scaled, moved[-1])

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats, Floats]:
        """The information is that with u known, less the variance of the score (Louis 1982)."""
        design, groups, width = self.design, self.groups, len(self.parameters)
        plain, scaled, *curvature = (np.zeros(len(groups)) for _ in range(5))
        information = np.diag(self._ridge)
        mean_scores = np.zeros((self.posterior.nodes.shape[1], width))
        for node, weight, chance in self._at_nodes():
            residual, u, mass = self.target - chance, node[groups], weight[groups]
            plain += mass * residual
            scaled += mass * residual * u
            part = mass * chance * (1 - chance)
            for total in curvature:
                total += part
                part = part * u
            by_field = [np.bincount(groups, residual * values) for values in design.T]
            scores = np.column_stack([*by_field, np.bincount(groups, residual) * node])
            mean_scores += scores * weight[:, None]
            information -= weighted_gram(scores, weight)
        information += mean_scores.T @ mean_scores
        information[:-1, :-1] += weighted_gram(design, curvature[0])
        information[-1] += self.total(curvature[1], curvature[2])
        information[:-1, -1] = information[-1, :-1]
        # Far from the maximum, or at a saddle on sigma = 0, it need not be positive.
        strengths, directions = np.linalg.eigh(information[np.ix_(self.kept, self.kept)])
        information[np.ix_(self.kept, self.kept)] = (directions * abs(strengths)) @ directions.T
        return plain, scaled, invert(information, self.kept)

    def _at_nodes(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        for node, weight in zip(self.posterior.nodes, self.posterior.weights, strict=True):
            yield node, weight, expit(self.fields + self.parameters[-1] * node[self.groups])

    @property
    def _ridge(self) -> Floats:
        return MILD_PENALTY * (np.arange(len(self.parameters)) > 0)

    @property
    def _objective(self) -> float:
        return self.posterior.log_likelihood.sum() - self._ridge @ self.parameters**2 / 2


def group_modes(
    fields: Floats, target: Floats, groups: Ints, sigma: float
) -> tuple[Floats, Floats]:
    """Each group's most probable u, and the curvature of its log density there."""
    counts = np.bincount(groups, target)
    modes, longest = np.zeros(len(counts)), _LONGEST_STEP / max(abs(sigma), 1e-9)
    for done in range(_MOST_STEPS):
        chance = expit(fields + sigma * modes[groups])
        curvature = 1 + sigma**2 * np.bincount(groups, chance * (1 - chance))
        step = (sigma * (counts - np.bincount(groups, chance)) - modes) / curvature
        modes += np.clip(step, -longest, longest) * 0.9 ** max(done - 10, 0)  # lest it cycle
        if (step**2 * curvature).max() < 1e-4:
            break
    return modes, curvature
