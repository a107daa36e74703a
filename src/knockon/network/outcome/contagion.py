"""The outcome auto-model, in which a unit's outcome also depends on its neighbours' outcomes.

Treatment changes those outcomes too, so means come from running the model to equilibrium.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.covariates import Features
from knockon.data.ties import entry_rows, with_values
from knockon.errors import require_choice
from knockon.models.glm import suits_logistic
from knockon.models.regression import Regression
from knockon.network.exposure import Exposure
from knockon.network.outcome.gibbs import draw_noise, sweep, sweeps_to_forget
from knockon.network.outcome.model import LinearOutcome, LinearPrediction, Prediction
from knockon.network.outcome.scenarios import draw_count
from knockon.network.policies import Policy
from knockon.network.setting import Stream
from knockon.network.terms.default import Terms
from knockon.parallel import map_chunks

CHAINS = 16  # run side by side; each unit's treatment is flipped in one of them
_FEEDBACK_STEPS = 3  # for the variance only; the estimate follows the feedback to its end


@dataclass(frozen=True, eq=False)
class SpreadingPrediction(Prediction):
    """A mean that also moves through the neighbours' outcomes, by their linear response."""

    direct: LinearPrediction
    ambient: LinearPrediction  # of every unit, as the treatment falls
    coupling: sparse.csr_array
    steps: int
    simulation_error: float  # of the mean over units

    def gradient(self, weights: Floats) -> Floats:
        onto_neighbours = self.coupling.T @ (weights * self.direct.slope)
        spread = onto_neighbours
        for _ in range(self.steps):
            spread = onto_neighbours + self.coupling.T @ (spread * self.ambient.slope)
        return self.direct.gradient(weights) + self.ambient.gradient(spread)


class Chains(NamedTuple):
    """Chains at equilibrium under draws of a policy, and their twins. Arrays are unit by chain."""

    drawn: Floats  # the treatments
    flipped: Ints  # for each unit, the one twin in which its treatment is reversed
    varying: list[Floats]  # the model's columns with own treatment 0, and 1
    load: Floats  # the neighbours' outcomes
    twin_load: Floats
    ambient: Floats  # the summary with treatments as drawn
    response: Floats  # of each index to the twins' changes, for a unit of each coefficient
    sweeps: int

    def own_part(self, change: Floats) -> Floats:
        """A unit's change in its flipped twin, less what the other units' flips cause."""
        in_flip = change[..., np.arange(len(self.flipped)), self.flipped]
        return in_flip - (change.sum(axis=-1) - in_flip) / (CHAINS - 1)


def contagion_ties(ties: sparse.csr_array, form: bool | str) -> sparse.csr_array:
    """By default each tie is divided by the root of both degrees: symmetric, and safe with hubs."""
    require_choice("contagion", form, (True, "sum", "mean"))
    if form == "sum":
        return ties
    degree = ties.sum(axis=1)
    own = degree[entry_rows(ties)]
    return with_values(
        ties, ties.data / (own if form == "mean" else np.sqrt(own * degree[ties.indices]))
    )


@dataclass(frozen=True, eq=False)
class ContagiousOutcome:
    model: LinearOutcome  # its last column is the neighbours' outcomes, less `centre`
    ties: sparse.csr_array
    centre: float
    scale: float
    draws: int
    stream: int = 0

    @classmethod
    def fit(
        cls,
        exposure: Exposure,
        terms: Terms,
        form: bool | str,
        penalty: float,
        weights: Floats,
        before: Features | None = None,
    ) -> "ContagiousOutcome":
        """By pseudo-likelihood. A missing outcome enters as its prediction without contagion."""
        setting, sample = exposure.setting, exposure.setting.sample
        ties, outcome = contagion_ties(setting.ties, form), sample.outcome
        if not sample.observed.all():
            plain = LinearOutcome.fit(exposure, terms, penalty, weights, before)
            outcome = np.where(sample.observed, outcome, plain.regression.fitted)
        # Without centring, a continuous outcome's zero would decide the fit.
        centre, scale = (
            (0.0, 1.0) if suits_logistic(sample.outcome) else (outcome.mean(), outcome.std())
        )
        load = Features(("contagion",), (ties @ (outcome - centre) / scale)[:, None])
        model = LinearOutcome.fit(exposure, terms, penalty, weights, before, load)
        return cls(model, ties, centre, scale, draw_count(len(setting)))

    @property
    def regression(self) -> Regression:
        return self.model.regression

    @property
    def strength(self) -> float:
        return self.regression.glm.coefficients[-1] / self.scale

    @property
    def description(self) -> str:
        return (
            f"{self.model.description}; neighbours' outcomes have coefficient {self.strength:z.3f}"
        )

    def coefficients(self) -> dict[str, float]:
        return self.regression.coefficients(self._scaling)

    def with_coefficients(self, given: Mapping[str, float]) -> "ContagiousOutcome":
        regression = self.regression.with_coefficients(given, self._scaling)
        return replace(self, model=replace(self.model, regression=regression))

    def _scaling(self, name: str) -> tuple[float, float]:
        return (0.0, self.scale) if name == "contagion" else self.model.terms.scaling(name)

    def at(self, terms: Terms, stream: int) -> "ContagiousOutcome":
        return replace(self, model=self.model.at(terms), draws=CHAINS, stream=stream)

    @cached_property
    def observed(self) -> Prediction:
        """The mean given treatments and covariates, but not the neighbours' observed outcomes."""
        setting = self.model.exposure.setting
        own, sent = (np.tile(a[:, None], CHAINS) for a in (setting.sample.treatment, setting.sent))
        varying = self._varying(own, self.model.exposure.treated(sent))
        fields = self._fields(varying)
        sweeps = self._sweeps(fields)

        def run(start: int, _: int) -> Floats:
            (load,) = self._equilibrate(
                [fields], sweeps, setting.generator(Stream.OBSERVED_CHAINS, start)
            )
            return self._summary(fields, varying, load)[0]

        draws = self.draws if self.regression.glm.logistic else CHAINS
        summary = np.mean(map_chunks(run, draws, CHAINS, setting.n_jobs, "Simulating"), axis=0)
        return self._prediction(summary, summary, sweeps, 0.0)

    def under(self, policy: Policy) -> tuple[Prediction, Prediction]:
        setting = self.model.exposure.setting

        def run(start: int, _: int) -> tuple[Floats, Floats, int]:
            chains = self._run(policy, setting.generator(Stream.POLICY_CHAINS, self.stream, start))
            summaries, by_chain = zip(*(self._with_own(own, chains) for own in (0, 1)), strict=True)
            return np.array([*summaries, chains.ambient]), np.array(by_chain), chains.sweeps

        batches = map_chunks(run, self.draws, CHAINS, setting.n_jobs, "Simulating contagion")
        summaries, by_chain, sweeps = zip(*batches, strict=True)
        *arms, ambient = np.mean(summaries, axis=0)
        errors = np.hstack(by_chain).std(axis=1, ddof=1) / np.sqrt(self.draws)
        untreated, treated = (
            self._prediction(arms[own], ambient, max(sweeps), errors[own]) for own in (0, 1)
        )
        return untreated, treated

    def _run(self, policy: Policy, generator: np.random.Generator) -> Chains:
        """Setting a unit's own treatment also moves its neighbours, who move it back.

        A twin set of chains measures that feedback: each unit is flipped in one of them.
        """
        exposure, size = self.model.exposure, len(self.model.fixed)
        drawn = policy.draws(size, CHAINS, generator)
        flipped, treated = generator.integers(CHAINS, size=size), exposure.treated(drawn)
        twin = np.abs(drawn - (flipped[:, None] == np.arange(CHAINS)))
        varying = [self._varying(np.full(drawn.shape, own), treated) for own in (0.0, 1.0)]
        as_drawn = np.where(drawn == 1, varying[1], varying[0])
        in_twin = self._varying(twin, exposure.treated(twin))
        fields, twin_fields = self._fields(as_drawn), self._fields(in_twin)
        sweeps = self._sweeps(fields)
        load, twin_load = self._equilibrate([fields, twin_fields], sweeps, generator)
        ambient = self._summary(fields, as_drawn, load)[0]
        moved = np.concatenate([in_twin - as_drawn, [twin_load - load]])
        response = self._response(moved, ambient[1])
        return Chains(drawn, flipped, varying, load, twin_load, ambient, response, sweeps)

    def _with_own(self, own: int, chains: Chains) -> tuple[Floats, Floats]:
        """The summary with this own treatment, feedback included, and each chain's mean."""
        fields, size = self._fields(chains.varying[own]), len(chains.flipped)
        summary, mean = self._summary(fields, chains.varying[own], chains.load)
        needed = chains.drawn[np.arange(size), chains.flipped] != own
        feedback = chains.own_part(self._mean(fields, chains.twin_load) - mean) * needed
        summary[0] += feedback
        summary[2:] += chains.own_part(chains.response) * summary[1] * needed
        by_chain = np.bincount(chains.flipped, feedback, CHAINS) * CHAINS / size
        return summary, mean.mean(axis=0) + by_chain

    def _response(self, moved: Floats, slope: Floats) -> Floats:
        """How a change in the columns returns to each index, for a unit of each coefficient."""
        wave = np.hstack(list(moved))
        returned = np.zeros(wave.shape)
        for _ in range(_FEEDBACK_STEPS):
            wave = self._coupling @ (slope[:, None] * wave)
            returned += wave
        response = np.array(np.hsplit(returned, len(moved)))
        response[-1] += moved[-1]
        return response

    @cached_property
    def _coupling(self) -> sparse.csr_array:
        return with_values(self.ties, self.ties.data * self.strength)

    @cached_property
    def _base(self) -> Floats:
        fixed = self.model.fixed
        return fixed @ self.regression.glm.coefficients[: fixed.shape[1]]

    def _varying(self, own: Floats, treated: Floats) -> Floats:
        """Columns by unit by chain."""
        units = np.repeat(np.arange(len(own)), CHAINS)
        columns = self.model.terms.varying(units, own.ravel(), treated.reshape(len(units), -1))
        return columns.values.T.reshape(-1, *own.shape)

    def _fields(self, varying: Floats) -> Floats:
        coefficients = self.regression.glm.coefficients[self.model.fixed.shape[1] : -1]
        return self._base[:, None] + np.tensordot(coefficients, varying, 1)

    def _sweeps(self, fields: Floats) -> int:
        generator = self.model.exposure.setting.generator(Stream.BURN_IN)
        few = fields[:, : max(1, 10_000 // len(fields))]
        return 1 + sweeps_to_forget(
            self._coupling, few, generator, binary=self.regression.glm.logistic
        )

    def _equilibrate(
        self, fields: list[Floats], sweeps: int, generator: np.random.Generator
    ) -> list[Floats]:
        """The neighbours' outcomes under each set of fields, with the same noise in all."""
        binary = self.regression.glm.logistic
        centred = [values - self.centre for values in fields]
        states = [np.zeros(values.shape) for values in fields]
        for _ in range(sweeps):
            noise = draw_noise(generator, fields[0].shape, binary=binary)
            for values, state in zip(centred, states, strict=True):
                sweep(self._coupling, values, noise, state, binary=binary)
        return [self.ties @ state / self.scale for state in states]

    def _mean(self, fields: Floats, load: Floats) -> Floats:
        return self.regression.glm.mean(fields + self.regression.glm.coefficients[-1] * load)

    def _summary(self, fields: Floats, varying: Floats, load: Floats) -> tuple[Floats, Floats]:
        """Rows of mean, slope and derivatives, averaged over chains; and the means by chain."""
        mean = self._mean(fields, load)
        slope = self.regression.glm.slope(mean)
        rows = [mean.sum(axis=1), slope.sum(axis=1), *np.einsum("vuc,uc->vu", varying, slope)]
        return np.array([*rows, np.einsum("uc,uc->u", load, slope)]) / CHAINS, mean

    def _prediction(self, own: Floats, ambient: Floats, sweeps: int, error: float) -> Prediction:
        direct, around = (
            LinearPrediction(s[0], self.model.fixed, s[1], s[2:]) for s in (own, ambient)
        )
        return SpreadingPrediction(own[0], direct, around, self._coupling, 2 * sweeps, error)
