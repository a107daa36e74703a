"""The randomisation tests of a network fit: what is held fixed, and how the rest is redrawn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, log_expit, softmax

from knockon.arrays import Flags, Floats, group_sums, ratio
from knockon.data.ties import Cliques, Ties, with_values
from knockon.errors import OptionError
from knockon.inference import randomization
from knockon.inference.randomization import Test, choose_focal, residuals_among
from knockon.models.assignment import Design, Draw, Lots, shuffler
from knockon.models.saturation import Saturations
from knockon.network.outcome.gibbs import draw_noise, sweep
from knockon.network.propensity.model import Propensity
from knockon.network.setting import Setting, Stream

_SWEEPS = 6
_PILOT = 16  # batches of as many draws, for each unit's chance under a fitted law
_INTERCEPTS = np.linspace(-4, 4, 41)  # in standard deviations


@dataclass(frozen=True, eq=False)
class Assigner:
    """What gave the treatment that spills over: a design, or else a fitted law."""

    setting: Setting
    propensity: Propensity
    watched: Flags  # the units whose outcomes count

    @property
    def design(self) -> Design | None:
        return self.propensity.design

    def test(self, null: str, draws: int, seed: int) -> tuple[Test, bool]:
        """The test, and whether it is exact."""
        setting, sample = self.setting, self.setting.sample
        generator, options = (
            np.random.default_rng([seed, Stream.FOCAL]),
            (draws, seed, setting.n_jobs),
        )
        lots = None if self.design is None else self.design.lots(sample)
        if null == "no effect":
            residuals = residuals_among(self.watched, sample.outcome, self._columns())
            everyone = lots or self._redrawn(np.zeros(len(sample), dtype=bool))
            found = randomization.no_effect(everyone, residuals, self._shares, *options)
            return found, self.design is not None
        if (run := setting.by_saturation) is not None:
            return self._across_saturations(run, generator, *options), True
        singly = lots or Lots(np.arange(len(sample)), setting.sent, self._chances)
        focal = choose_focal(singly, self._shares, self.watched, generator)
        watched = self.watched & focal[singly.owners]
        if not watched.any() or focal.all():
            raise OptionError(
                "No unit has a neighbour assigned apart from it, so spillover cannot be tested."
            )
        own = np.column_stack([self._columns(), sample.treatment, setting.sent])
        received = self._shares.T @ residuals_among(watched, sample.outcome, own)
        return randomization.no_spillover(
            lots or self._redrawn(focal), focal, received, *options
        ), bool(lots)

    @property
    def _shares(self) -> Ties:
        """Between the count of treated neighbours and their share, so as to have power for both."""
        reach = self.setting.reach
        if isinstance(reach, Cliques):
            return reach
        sizes = self.setting.reach_size
        return with_values(reach, np.repeat(np.maximum(sizes, 1.0) ** -0.75, sizes))

    @property
    def _chances(self) -> Floats:
        chance = self.setting.sample.chance
        return np.full(len(self.setting), self.setting.sent.mean()) if chance is None else chance

    def _columns(self) -> Floats:
        """What outcomes are adjusted for. None of it was chosen with a look at a design's draw."""
        setting, fields = self.setting, self.propensity.fields
        columns = [self.propensity.support.covariates.expand().values, np.log1p(setting.reach_size)]
        if fields is not None:
            chances = np.column_stack([fields, expit(fields)])
            nearby = ratio(setting.reach @ chances, setting.reach_size[:, None])
            columns += [chances, nearby, setting.reach @ chances, setting.reach_size]
        return np.column_stack(columns)

    def _redrawn(self, fixed: Flags) -> Lots:
        """Units as lots, with a function that redraws those that are not `fixed`."""
        setting, owners = self.setting, np.arange(len(fixed))
        if self.design is not None:
            return Lots(
                owners, setting.sent, self._chances, draw=_many(self.design.sampler(setting.sample))
            )
        draw, generator = partial(self._by_law, fixed), setting.generator(Stream.FOCAL)
        pilot = np.mean([draw(_PILOT, generator).mean(axis=0) for _ in range(_PILOT)], axis=0)
        return Lots(owners, setting.sent, pilot, draw=draw)

    def _by_law(self, fixed: Flags, count: int, generator: np.random.Generator) -> Floats:
        """Given the fixed units' treatments: through the groups' intercepts, or by Gibbs."""
        setting, strength = self.setting, self.propensity.dependence
        fields = np.asarray(self.propensity.fields)
        signs, shape = 2 * setting.sent - 1, (len(setting), count)
        if (groups := setting.groups) is not None:
            fits = [
                np.bincount(groups.codes, fixed * log_expit(signs * (fields + strength * u)))
                for u in _INTERCEPTS
            ]
            reached = softmax(np.transpose(fits) - _INTERCEPTS**2 / 2, axis=1).cumsum(axis=1)[
                :, :-1
            ]
            uniform = generator.random((len(reached), count))
            places = sum(
                (edge[:, None] < uniform for edge in reached.T), np.zeros(uniform.shape, int)
            )
            drawn = generator.random(shape) < expit(
                fields[:, None] + strength * _INTERCEPTS[places][groups.codes]
            )
            return np.where(fixed, setting.sent, drawn.T)
        held = np.repeat(np.where(fixed, 1e9 * signs, fields)[:, None], count, axis=1)
        state, coupling = 1.0 * (held > 0), with_values(setting.ties, setting.ties.data * strength)
        for _ in range(_SWEEPS):
            sweep(coupling, held, draw_noise(generator, shape, binary=True), state, binary=True)
        return state.T

    def _across_saturations(
        self,
        run: Saturations,
        generator: np.random.Generator,
        draws: int,
        seed: int,
        n_jobs: int | None,
    ) -> Test:
        """Untreated focal units, as many as any saturation leaves (Basse, Feller and Toulis 2019).

        They are a random sample of their group whatever it drew, so saturations can be permuted.
        """
        sample, partial_shares = self.setting.sample, run.shares[run.values < 1]
        if len(partial_shares) < 2:
            raise OptionError("Testing spillover needs two saturations that leave some untreated.")
        keys = run.groups + (sample.treatment + generator.random(len(sample))) / 2
        places = np.argsort(np.argsort(keys)) - (run.sizes.cumsum() - run.sizes)[run.groups]
        room = np.maximum(np.floor(run.sizes * (1 - partial_shares.max())), 1)[run.groups]
        watched = self.watched & (places < room) & (sample.treatment == 0)
        totals = group_sums(run.groups, residuals_among(watched, sample.outcome, self._columns()))
        kept = run.values[run.levels] < 1
        shares, strata, totals = run.shares[run.levels][kept], run.strata[kept], totals[kept]
        lots = replace(
            Lots.permuted(np.flatnonzero(kept), shares, strata),
            draw=_many(shuffler(shares, strata)),
        )
        middle, spread = lots.expected @ totals, np.linalg.norm(totals) * shares.std() or 1
        return randomization.run_test(
            lots,
            totals[:, None],
            lambda sums: np.abs(sums[:, 0] - middle) / spread,
            draws,
            seed,
            n_jobs,
        )


def _many(draw: Draw) -> Callable[[int, np.random.Generator], Floats]:
    return lambda count, generator: np.array([draw(generator) for _ in range(count)], dtype=float)
