"""Effects if some ties went unrecorded.

If each tie is recorded with chance q, a policy seems to reach only that part of the neighbours, and
the rest stay at the observed share s. For a response that is straight in the share treated,

    mu(z, a) = seen(z, a) / q - seen(z, s) (1 - q) / q.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from knockon.errors import OptionError, require_count
from knockon.inference.status import EXTRAPOLATED, Verdict
from knockon.inference.support import Term
from knockon.network.dependence import Correlogram
from knockon.network.estimands import Arm, Estimand
from knockon.network.fitting import chances_alone
from knockon.network.policies import Policy
from knockon.network.result import NetworkEffects
from knockon.network.scorer import NetworkScorer
from knockon.results import plots
from knockon.results.calls import recorded
from knockon.results.tabulation import tabulate
from knockon.results.weighted import WeightedEffects

MOST_MISSING = 0.95
_MOST_SHARES, _SHARES_DRAWN = 50, 13
_EVIDENT, _MATERIAL = 3, 0.03  # standard errors, and a correlation between neighbours' treatments
_ALIKE = Verdict(
    EXTRAPOLATED, "neighbours' treatments are alike, so those seen partly stand for the rest"
)
_ASSUMED = (
    "Ties went unrecorded at random, and treatments are independent given the covariates.",
    "The outcome is straight in the number or the share of neighbours treated.",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MissingTies(WeightedEffects):
    """Effects corrected for unrecorded ties. Its plot shows them over the share missing."""

    _seen: NetworkScorer
    _shares: tuple[float, ...]

    def _plot(self) -> "plots.Figure":
        if self._groups is not None or len(self._seen.terms) > 5:
            return super()._plot()
        grid = np.linspace(0, min(max(*self._shares, 0.4) + 0.2, MOST_MISSING), _SHARES_DRAWN)
        table = tabulate(_corrected(self._seen, grid.tolist())).table
        return plots.network.plot_missing(table, self._shares, self.outcome_name)


@recorded
def missing_ties(fit: NetworkEffects, share: float | Sequence[float] | None = None) -> MissingTies:
    """The effects if a share of the true ties is missing from the network, at random.

    Args:
        fit: From `aaipw` or `auto_g`, on ties, with the default exposure and radius.
        share: One share or several. By default, that of the ties which `drop_unknown` left out.

    Returns:
        The same terms, corrected. Several shares are told apart by the column `missing`.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
        >>> figure = ko.missing_ties(fit, share=0.3).plot()
    """
    seen = fit._scorer
    exposure = seen.analysis.estimator.exposure
    setting, aimed = (
        exposure.setting,
        any(p.by_unit is not None for p in seen.policies + seen.baselines),
    )
    if (
        setting.groups
        or len(setting.rings) > 1
        or exposure.levels
        or seen.analysis.contagion
        or aimed
    ):
        raise OptionError(
            "missing_ties needs a fit on ties, with one ring, no exposure mapping, no contagion "
            "and policies that are the same for everyone."
        )
    if share is None and not setting.network.cleaning.lost_share:
        raise OptionError("This fit dropped no ties. Give the `share` that you think is missing.")
    shares = np.atleast_1d(setting.network.cleaning.lost_share if share is None else share).tolist()
    require_count("The number of shares", len(shares), most=_MOST_SHARES)
    if not 0 <= min(shares) <= max(shares) <= MOST_MISSING:
        raise OptionError(f"`share` must be from 0 to {MOST_MISSING}, not {share}.")
    found = MissingTies._of(
        _corrected(seen, shares),
        f"Effects if {' or '.join(f'{each:.0%}' for each in shares)} of ties are missing",
        facts={**fit.facts, "ties missing": ", ".join(f"{each:.0%}" for each in shares)},
        meanings=fit.meanings,
        assumptions=(fit.assumptions[0], *_ASSUMED),
        headline=("spillover",),
        _seen=seen,
        _shares=tuple(shares),
    )
    return found if fit._groups is None else found._split(fit._groups)


def _corrected(seen: NetworkScorer, shares: Sequence[float]) -> NetworkScorer:
    observed = Policy(float(seen.analysis.estimator.exposure.setting.sent.mean()))
    estimands, terms = [], []
    for share in shares:
        for estimand, term in zip(seen.estimands, seen.terms, strict=True):
            arms, *sides = (
                _over_all_ties(each, observed, share) for each in (estimand.arms, *estimand.sides)
            )
            estimands.append(Estimand(term.name, arms, sides=tuple(sides)))
            keys = {**(term.keys or {}), **({"missing": share} if len(shares) > 1 else {})}
            terms.append(Term(term.name, term.estimand, term.arms, keys))
    return replace(seen, estimands=estimands, terms=terms, caveat=_independence(seen))


def _over_all_ties(arms: dict[Arm, float], observed: Policy, share: float) -> dict[Arm, float]:
    found: dict[Arm, float] = defaultdict(float)
    for arm, coefficient in arms.items():
        found[arm] += coefficient / (1 - share)
        found[replace(arm, policy=observed)] -= coefficient * share / (1 - share)
    return {arm: coefficient for arm, coefficient in found.items() if abs(coefficient) > 1e-12}


def _independence(seen: NetworkScorer) -> Verdict:
    setting, propensity = seen.analysis.estimator.exposure.setting, seen.analysis.propensity
    chance = setting.sample.chance
    if chance is None and propensity is not None and propensity.fields is not None:
        chance = chances_alone(propensity.fields, setting.sent.mean())
    found = Correlogram.measure(setting, setting.sent - (0 if chance is None else chance), 1)
    return _ALIKE if found.evident(1, _EVIDENT) and found.correlation(1) > _MATERIAL else Verdict()
