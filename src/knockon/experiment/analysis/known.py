"""Recognising a design's assignment in the table of a finished experiment."""

from dataclasses import replace

import numpy as np
import pandas as pd

from knockon.arrays import Ints
from knockon.data.columns import Names
from knockon.data.ids import id_column, locate, unique_ids
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError, listing
from knockon.experiment.analysis.strata import differ_in_chance
from knockon.models.assignment import ClusterRandomization

# Columns that `assign` writes, and that the analysis uses if they are there.
STRATUM, EXPECTED_SPILLOVER = "stratum", "expected_spillover"
_FEWEST_GROUPS = 4  # fewer would be another name for the arms


def as_run(
    sample: Sample, labels: pd.Series, codes: Ints, strata: Ints
) -> tuple[ClusterRandomization, Sample]:
    """The design given the number treated in each stratum, and the sample with its columns.

    Conditioning on those numbers makes it right for whichever share was passed to `assign`.
    """
    ids = sample.ids
    if ids is None:
        ids = unique_ids(sample.column(str(labels.index.name), "the design's ids"))
    position = locate(ids, labels.index)
    if (position < 0).any():
        raise DataError(
            f"{(position < 0).sum():,} units are not in the design: {listing(ids[position < 0])}."
        )
    clusters = codes[position]
    stratum = sample.frame[STRATUM].to_numpy() if STRATUM in sample.frame else strata[clusters]
    labelled = replace(sample, frame=pd.DataFrame({"cluster": clusters, STRATUM: stratum}))
    design = ClusterRandomization("cluster", strata=STRATUM)
    if np.isin(design.probabilities(labelled), (0, 1)).any():
        raise DataError(
            "Some strata have clusters in one arm only, which this design never draws. Pass every "
            f"row of the assignment, with its {STRATUM!r} column."
        )
    return design, labelled


def as_stratified(sample: Sample, cluster: str, name: str | None) -> tuple[Sample, Ints]:
    """Each cluster's stratum; and the sample with its chances, if the analysis must respect them.

    It must if they were named or differ in chance. What varies within a cluster is refused.
    """
    found = STRATUM if name is None and STRATUM in sample.frame.columns else name
    design = ClusterRandomization(cluster, strata=found)
    treated, strata = design.by_cluster(sample)
    if name is None and not differ_in_chance(treated, strata):
        return sample, strata
    if np.isin(chance := design.probabilities(sample), (0, 1)).all():
        raise DataError(f"No stratum of {found!r} has both arms, so none holds a comparison.")
    return replace(sample, chance=chance), strata


def require_no_hidden_clusters(frame: pd.DataFrame, treatment: str) -> None:
    """Analysing whole clusters as individuals would give far too short an interval."""
    for name in frame.columns.drop(treatment):
        if frame[name].dtype.kind == "f" and (frame[name].dropna() % 1).any():
            continue
        arms = frame.groupby(name, observed=True)[treatment].nunique()
        if _FEWEST_GROUPS <= len(arms) <= frame[name].count() / 2 and (arms == 1).all():
            raise OptionError(
                f"All units of each {name!r} have the same treatment. If those were randomised, "
                "name the column as `cluster`. If units were, give their ids as `cluster`."
            )


def default_unit(frame: pd.DataFrame) -> str:
    if "unit" in frame.columns:
        return "unit"
    if frame.index.name is None:
        raise OptionError("Name the column of ids with `unit`, to match rows to the network.")
    return frame.index.name


def with_outcomes(
    assignment: pd.DataFrame, key: Names, outcomes: pd.DataFrame, outcome_key: Names
) -> pd.DataFrame:
    """Every row of the assignment, joined by id to the columns that only `outcomes` has."""
    assigned = unique_ids(id_column(assignment, key, "unit"))
    measured = unique_ids(id_column(outcomes, outcome_key, "unit, in the outcomes"))
    strangers = measured[locate(measured, assigned) < 0]
    if len(strangers):
        raise DataError(
            f"{len(strangers):,} ids have outcomes but were never assigned: {listing(strangers)}. "
            f"The assignment has ids like {listing(assigned, 3)}. Correct or remove those rows."
        )
    added = outcomes.drop(columns=outcomes.columns.intersection(assignment.columns))
    added = added.reset_index(drop=True).reindex(locate(assigned, measured))
    return pd.concat([assignment, added.set_axis(assignment.index)], axis="columns")
