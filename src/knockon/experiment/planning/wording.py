"""What a design says about itself."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from knockon.data.network import Network
from knockon.experiment.planning.criterion import Candidate, Criterion
from knockon.experiment.planning.noise import EarlierNoise, Noise
from knockon.rounding import format_number

DESIGN_MEANINGS = {
    "effective": "The number of equal clusters that would be as precise, 1 / S.",
    "ties cut": "The share of a unit's ties that leave its cluster, on average, b.",
    "rmse": "The typical error in the effect of treating everyone, from bias and noise together.",
}


def verdict(choice: str, scores: pd.DataFrame, flip: float, stated: bool) -> str:
    chosen, alone = scores.iloc[0], scores.iloc[1]
    if np.isinf(flip):
        return "Randomise individuals: no clustering tried does better, at any spillover."
    size = format_number(flip) + ("" if stated else " outcome standard deviations")
    if choice == "individual":
        return f"Randomise individuals. Clusters would do better if spillover were above {size}."
    if chosen["clusters"] == 1:
        return "The objective is least with everyone in one cluster, which leaves no experiment."
    return (
        f"Randomise {chosen['clusters']:,} clusters: the error is {format_number(chosen['rmse'])}, "
        f"against {format_number(alone['rmse'])} for individuals. "
    ) + (
        f"Individuals would do better than these clusters if spillover were below {size}."
        if flip
        else "These clusters are expected to do as well however small the spillover."
    )


def shown_scores(scores: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "design": scores["design"],
            "clusters": scores["clusters"].map("{:,}".format),
            "effective": scores["effective_clusters"].map("{:,.0f}".format),
            "largest": scores["largest"].map("{:,}".format),
            "ties cut": scores["cut_share"].map("{:.1%}".format),
            "bias": scores["bias"].map(format_number),
            "std error": scores["std_error"].map(format_number),
            "rmse": scores["rmse"].map(format_number),
        }
    )


def design_facts(
    networks: Sequence[Network],
    criterion: Criterion,
    chosen: Candidate,
    bound: float | None,
    stated: bool,
) -> dict[str, str]:
    facts = {
        f"Network {number}" if len(networks) > 1 else "Network": network.describe()
        for number, network in enumerate(networks, start=1)
    }
    facts["Spillover"] = " to ".join(map(format_number, criterion.spillovers))
    if not stated:
        facts["Spillover"] += " outcome standard deviations, as xi implies"
    if len(criterion.spillovers) > 1:
        facts["Spillover"] += f"; the table is at {format_number(criterion.spillover)}"
    noise = criterion.noise
    facts["Outcome"] = f"standard deviation {format_number(noise.sd)}, " + (
        "from earlier outcomes"
        if isinstance(noise, EarlierNoise)
        else f"correlation within clusters {noise.correlation:g}"
    )
    if not np.isnan(chosen.xi):
        value = criterion.objective.value(chosen.labels, chosen.xi)
        facts["Objective"] = f"{value:.4g} at xi = {chosen.xi:.4g}"
        if bound is not None:
            facts["Objective"] += f"; no clustering is below {bound:.4g}"
    return facts


def design_notes(
    criterion: Criterion, chosen: Candidate, missing: int, usable: int
) -> tuple[str, ...]:
    notes = []
    if chosen.size_term * usable > 1 + 1e-9:
        notes.append(
            f"The design has in effect {1 / chosen.size_term:.1f} clusters, too few for a useful "
            "interval. Raise min_clusters."
        )
    elif chosen.size_term * 2 * usable > 1 and not chosen.individual:
        notes.append(
            f"With in effect {1 / chosen.size_term:.1f} clusters the estimate is accurate, but its "
            "standard error is not, which widens the interval. Try a higher min_clusters for power."
        )
    if missing:
        notes.append(f"{missing:,} units have no earlier outcome, and were given the mean.")
    if not isinstance(criterion.noise, EarlierNoise) and criterion.noise.correlation == 1:
        notes.append(
            "This is the worst case, in which a cluster's outcomes move as one. Real outcomes "
            "usually suit larger clusters: give earlier outcomes, or a correlation."
        )
    return tuple(notes)


def design_assumptions(radius: int, feedback: float, noise: Noise) -> tuple[str, ...]:
    reach = "its neighbours" if radius == 1 else "the units within two steps"
    further = "and no further. If outcomes affect one another, power is lower: give `feedback`."
    return (
        f"Spillover reaches a unit from {reach}, "
        + (f"and each step passes on a share of {feedback:g}." if feedback else further),
        "Spillover is no larger than stated, in proportion to the share of those treated.",
        "Outcomes will be as alike between neighbours as the earlier ones were."
        if isinstance(noise, EarlierNoise)
        else "Outcomes in different clusters are independent.",
    )
