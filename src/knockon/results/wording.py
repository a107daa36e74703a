"""What every estimator says of its assumptions, its sample and its overlap, each said once."""

from collections.abc import Iterator, Sequence

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.data.covariates import Covariates
from knockon.data.kinds import Kind
from knockon.data.sample import Sample
from knockon.errors import listing
from knockon.inference.scorer import Scorer
from knockon.inference.support import EXTREME, extreme
from knockon.inference.variance import effective_size
from knockon.models.folds import Folds

MEANINGS = {
    "ate": "the average effect of treating everyone, against treating no one",
    "att": "the average effect on those who were treated",
    "atc": "the average effect that treatment would have had on the untreated",
    "overlap": "the average effect, weighted towards units that could have been in either arm",
    "late": "the average effect on compliers: those whose treatment follows the instrument",
    "effect": "the effect of one more unit of treatment, or if that varies a weighted average",
}
UNCONFOUNDED = (
    "The covariates were fixed before treatment, and include everything that affects both the "
    "treatment and the outcome."
)
AS_DESIGNED = "Treatment was assigned by the stated design."
PARALLEL_TRENDS = (
    "Without treatment, treated and untreated units with the same covariates would have changed "
    "alike, and nobody reacted before the treatment began."
)
POSITIVITY = "Every kind of unit in the population of interest could have been in either arm."
NO_INTERFERENCE = "One unit's treatment does not affect another's outcome."
MISSING_AT_RANDOM = "Given treatment and covariates, outcomes are missing at random."

_STRAINED, _STRAINED_SHARE = 0.05, 0.1
_LITTLE_DOSE_LEFT = 0.1
FEW_EFFECTIVE = 30
_FEW_DOSES = 6
_COVARIATES_SHOWN = 30
_KIND_HEADINGS = {Kind.AMOUNT: "as amounts", Kind.CATEGORY: "as categories", Kind.DATE: "as dates"}


def usual_assumptions(sample: Sample) -> tuple[str, ...]:
    """For units that do not affect one another."""
    compared = UNCONFOUNDED if sample.chance is None else AS_DESIGNED
    return (compared if sample.panel is None else PARALLEL_TRENDS, POSITIVITY, NO_INTERFERENCE)


def sample_facts(scorer: Scorer) -> dict[str, str]:
    sample, facts = scorer.sample, {}
    if sample.panel is not None:
        facts["change"] = " to ".join(sample.panel.periods)
    facts["units"] = sample.by_arm(np.ones(len(sample), dtype=bool))
    if len(scorer.population) < len(sample):
        facts["averaged over"] = sample.by_arm(scorer.weights_on(scorer.population) > 0)
    if sample.clusters is not None:
        facts["clusters"] = f"{sample.clusters.max() + 1:,}"
    if sample.vicinity is not None:
        facts["variance"] = str(sample.vicinity)
    facts |= _covariate_kinds(scorer.support.covariates)
    if scorer.support.propensity is not None:
        facts["propensity"] = _propensities(scorer)
    return facts


def sample_notes(scorer: Scorer) -> Iterator[str]:
    """On overlap, on what is missing, and on units that were left out."""
    sample, support = scorer.sample, scorer.support
    yield from overlap_notes(scorer)
    if support.dose_left < _LITTLE_DOSE_LEFT:
        yield (
            f"Poor overlap: the covariates explain {1 - support.dose_left:.0%} of the variance of "
            f"{support.sample.treatment_name}. Small errors in the models can swamp what is left."
        )
    if not sample.observed.all():
        yield (
            f"{sample.outcome_name} is missing for {sample.by_arm(~sample.observed)} of the units. "
            "Units of the same arm with like covariates stand in for them, which is right if "
            "nothing else decided whose outcome is missing."
        )
    if (incomplete := support.covariates.incomplete).any():
        yield (
            f"Some covariate is missing for {sample.by_arm(incomplete)} of the units. They are "
            "kept, and being missing counts as a value of its own."
        )
    yield from () if sample.panel is None else sample.panel.notes


def overlap_notes(scorer: Scorer) -> Iterator[str]:
    yield from _category_notes(scorer)
    if scorer.support.judged is not None:
        yield from _propensity_notes(scorer, scorer.support.judged)


def describe_folds(repeats: Sequence[Folds], column: str | None) -> str:
    if len(repeats[0]) == 1:
        return "none"
    drawn = f", drawn {len(repeats)} times" if len(repeats) > 1 else ""
    return f"{len(repeats[0])} folds{drawn}" if column is None else f"by {column}"


def size_notes(treatment: Floats, loading: Floats) -> list[str]:
    """Say when a few units carry one arm, so that a large-sample interval is not to be trusted."""
    fewest = min(effective_size(loading[treatment == arm]) for arm in (0, 1))
    if not 0 < fewest < FEW_EFFECTIVE:
        return []
    return [
        f"One arm counts for only {fewest:.0f} equally weighted units, so the interval may be too "
        "short."
    ]


def describe_dose(sample: Sample) -> str:
    """A few values may be the codes of arms, so the reader is shown them."""
    doses = np.unique(sample.treatment)
    shown = f" ({', '.join(f'{dose:g}' for dose in doses)})" if len(doses) <= _FEW_DOSES else ""
    return f"for one more unit of the dose {sample.treatment_name}{shown}"


def _covariate_kinds(covariates: Covariates) -> dict[str, str]:
    facts = {}
    for kind, heading in _KIND_HEADINGS.items():
        names = [
            f"{coding.name} ({len(coding.levels):,} levels)" if coding.levels else str(coding.name)
            for coding in covariates.codings
            if coding.kind is kind
        ]
        if (rest := len(names) - _COVARIATES_SHOWN) > 0:
            names[_COVARIATES_SHOWN:] = [f"and {rest:,} more"]
        if names:
            facts[heading] = ", ".join(names)
    return facts


def _category_notes(scorer: Scorer) -> Iterator[str]:
    support, sample = scorer.support, scorer.support.sample
    leaving, averaged = support.leaving(scorer.terms), scorer.weights_on(scorer.population) > 0
    needed = [found for found in support.categories if found.lacks in _needed(scorer)]
    if support.incomplete is not None and support.set_aside.any():
        yield (
            f"{sample.by_arm(support.set_aside)} units lack {listing(support.incomplete.names)}, "
            "which confounds, so they leave the average. The effect is that on the others."
        )
    if (leaving := leaving & ~support.set_aside).any():
        names = listing(found.name for found in needed if found.beyond_chance)
        cause = f"Next to all with {names} are in one arm" if names else "The design gives them one"
        yield (
            f"{sample.by_arm(leaving)} units have no overlap in treatment. {cause}, so they leave "
            "the average."
        )
    if staying := [found for found in needed if averaged[found.rows].any()]:
        count = averaged[np.unique(np.concatenate([found.rows for found in staying]))].sum()
        yield (
            f"Poor overlap: {count:,} units are in categories that the other arm lacks "
            f"({listing(found.name for found in staying)}), so their part of the estimate rests "
            "on the models."
        )


def _propensity_notes(scorer: Scorer, judged: Floats) -> Iterator[str]:
    strained = _STRAINED_SHARE * len(scorer.population)
    for grade, margin, least in (("Poor", EXTREME, 0), ("Limited", _STRAINED, strained)):
        if (count := _beyond(scorer, judged, margin).sum()) > least:
            yield (
                f"{grade} overlap: propensities run from {_propensities(scorer)}, and {count:,} "
                "units have few in the other arm that resemble them, so their part of the estimate "
                "rests on the models. See plot('overlap'). A `subset` of comparable units, or the "
                "estimand 'overlap' where there is one, asks less of the data."
            )
            break
    chance = scorer.support.propensity
    if scorer.clip and chance is not None and (count := _beyond(scorer, chance, scorer.clip).sum()):
        yield f"{count:,} propensities were clipped, as `clip` is {scorer.clip:g}."


def _needed(scorer: Scorer) -> list[int]:
    return sorted({arm for term in scorer.terms for arm in term.needs})


def _beyond(scorer: Scorer, chance: Floats, margin: float) -> Flags:
    share = scorer.support.sample.treatment.mean()
    flags = extreme(chance[scorer.population], share, margin)
    return np.logical_or.reduce(flags[_needed(scorer)], axis=0)


def _propensities(scorer: Scorer) -> str:
    fitted, *judged = (
        f"{chance[scorer.population].min():.3g} to {chance[scorer.population].max():.3g}"
        for chance in (scorer.support.propensity, scorer.support.judged)
        if chance is not None
    )
    return fitted if judged in ([], [fitted]) else f"{fitted} ({judged[0]} once calibrated)"


def named_settings(result: object) -> dict[str, str]:
    """The outcome, estimator and policies of a fit, which its facts leave to its finding."""
    named = {"outcome": "outcome_name", "estimator": "method"}
    settings = {key: getattr(result, name) for key, name in named.items() if hasattr(result, name)}
    for key, chances in getattr(result, "policies", {}).items():
        settings[key] = ", ".join(
            each if isinstance(each, str) else f"{each:.3g}" for each in chances
        )
    return settings
