"""What a network estimate rests on, in words."""

from collections.abc import Iterator

from knockon.network.dependence import Correlogram
from knockon.network.outcome.model import NoOutcome
from knockon.network.scores import Estimator


def listed(estimator: Estimator, contagion: bool, *, known_design: bool = False) -> tuple[str, ...]:
    sample = estimator.exposure.setting.sample
    models = ["treatment model"] * (estimator.weighting is not None)
    models += ["outcome model"] * (not isinstance(estimator.outcome, NoOutcome))
    texts = [
        "Treatment was assigned by the stated design."
        if known_design
        else "The covariates of a unit and its neighbours hold every common cause of treatment "
        f"and outcome, and the {' or the '.join(models)} is right.",
        "The network is complete, and treatment did not change it.",
        "Units further apart than the variance looks are independent.",
    ]
    if contagion:
        texts.append(
            "Given its neighbours' outcomes, a unit's outcome is independent of all others."
        )
    if not sample.observed.all():
        texts.append("Given covariates and exposure, outcomes are missing at random.")
    return tuple(texts)


def scope_notes(estimator: Estimator, contagion: bool) -> Iterator[str]:
    """What the estimates cover, and where the weights stop protecting them."""
    exposure = estimator.exposure
    if contagion:
        yield (
            "These are whole-network effects. What spreads through outcomes rests on the outcome "
            "model alone, which cannot tell contagion from shocks that neighbours share."
        )
        return
    radius = len(exposure.setting.rings)
    scope = f"These are effects within {radius} step{'s' * (radius > 1)}, not from further off."
    if estimator.weighting is not None and not exposure.whole_vector:
        scope += (
            " The weights guard against a wrong outcome model if it matters how many neighbours "
            "are treated, and not which."
            if exposure.levels is None
            else " The weights guard against a wrong outcome model if only the level matters."
        )
    yield scope
    found = Correlogram.measure(exposure.setting, estimator.residual, 1)
    if found.evident(1):
        yield (
            f"Neighbours' outcomes are dependent: their residuals correlate at "
            f"{found.correlation(1):.2f}. The estimates hold either way. If outcomes spread from "
            "unit to unit, rather than sharing causes, `contagion` adds the further effects."
        )
