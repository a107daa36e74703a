"""A fitted forest in a file: a NumPy .npz archive with a JSON header, and nothing pickled."""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.covariates import Coding, Covariates
from knockon.data.ids import unique_ids
from knockon.data.kinds import from_days
from knockon.data.panel import Panel
from knockon.data.places import Conley, Points, Vicinity
from knockon.data.replacing import archive_path, replacing, user_path
from knockon.data.sample import Sample
from knockon.errors import DataError
from knockon.forest.centring import ByAuto, ByForest, Centring
from knockon.forest.model import GrownForest, OutOfBag, training_rows
from knockon.forest.trend import Trend
from knockon.models.folds import Folds
from knockon.models.learners.auto import Auto
from knockon.models.search.found import Found
from knockon.models.search.index import Index
from knockon.models.search.terms import Piece, Shape
from knockon.models.trees.checking import is_sound
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Grove, Settings
from knockon.results.calls import Call

FORMAT = "knockon forest"
# Codes and the regression forests are worked out again on loading, so a change to how features
# are coded or trees are drawn needs a new version. The tests hold a file of each.
VERSION = 2

_UNREADABLE = (zipfile.BadZipFile, EOFError, ValueError, LookupError, TypeError, AttributeError)


class SavedForest(NamedTuple):
    model: GrownForest
    estimand: str
    level: float
    call: Call


def write_forest(fit: SavedForest, path: str | os.PathLike[str]) -> None:
    model, sample, panel = fit.model, fit.model.sample, fit.model.sample.panel
    header = {
        "format": FORMAT,
        "version": VERSION,
        "outcome": sample.outcome_name,
        "treatment": sample.treatment_name,
        "codings": [asdict(coding) for coding in sample.covariates.codings],
        "settings": asdict(model.settings),
        "groves": len(model.ensemble.groves),
        "clip": model.clip,
        "trend": model.trend.share,
        "known design": sample.chance is not None,
        "average": [fit.estimand, fit.level],
        "call": asdict(fit.call),
    }
    if isinstance(model.centring, ByAuto):
        header["centring"] = _describe_centring(model.centring.learner)
    if sample.ids is not None:
        header["ids"] = {"data": sample.ids.tolist(), "name": sample.ids.name}
    if sample.vicinity is not None:
        header["conley"] = asdict(sample.vicinity.asked)
    if panel is not None:
        header["pairing"] = [panel.periods, panel.unpaired.tolist(), panel.notes]
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header, default=np.generic.item).encode(), np.uint8),
        "covariates": sample.covariates.values,
        **{name: getattr(sample, name) for name in ("outcome", "treatment", "weights", "subset")},
        **{f"fitted/{name}": values for name, values in vars(model.fitted).items()},
    }
    if isinstance(model.centring, ByAuto):
        arrays["centring/folds"] = model.centring.folds.labels
        if (extra := model.centring.learner.extra) is not None:
            arrays["centring/extra"] = extra
    if sample.clusters is not None:
        arrays["clusters"] = sample.clusters
    if sample.vicinity is not None:
        arrays["coordinates"] = sample.vicinity.points.coordinates
    if panel is not None:
        arrays |= {"owners": panel.owners, "shares": panel.shares}
    for number, grove in enumerate(model.ensemble.groves):
        arrays |= {f"groves/{number}/{name}": values for name, values in grove._asdict().items()}
    with replacing(archive_path(path)) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_forest(path: str | os.PathLike[str], n_jobs: int | None) -> SavedForest:
    name = os.fspath(path)
    try:
        with (
            user_path(path).open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
        ):
            header = json.loads(arrays["header"].tobytes())
            if header["format"] == FORMAT and header["version"] in range(1, VERSION + 1):
                return _restore(*_migrated(header, arrays), n_jobs)
    except OSError as error:
        raise DataError(f"Cannot read {name!r}: {error.strerror or error}.") from None
    except _UNREADABLE as error:
        raise DataError(f"{name!r} is not a saved knockon forest, or is damaged.") from error
    raise DataError(
        f"{name!r} is in version {header['version']} of the forest format, and this knockon reads "
        f"up to version {VERSION}. Load it with the knockon that saved it, or a later one."
    )


def _migrated(header: dict[str, Any], arrays: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    if header["version"] == 1:  # it took no missing outcomes, and treated a design as estimated
        header = header | {"known design": False, "trend": 0.0}
        arrays = {**arrays, "fitted/response": np.ones(len(arrays["outcome"]))}
    return header, arrays


def _restore(header: dict[str, Any], arrays: Mapping[str, Any], n_jobs: int | None) -> SavedForest:
    fitted = OutOfBag(*(arrays[f"fitted/{name}"] for name in OutOfBag.__annotations__))
    sample = _sample(header, arrays)
    training = training_rows(sample, fitted.response)
    groves = tuple(
        Grove(*(arrays[f"groves/{number}/{name}"] for name in Grove._fields))
        for number in range(header["groves"])
    )
    if not all(is_sound(grove, training) for grove in groves):
        raise ValueError("the trees do not fit together")
    if header["known design"]:
        sample = replace(sample, chance=fitted.treatment)
    if "conley" in header:
        asked = Conley(**header["conley"])
        points = Points(arrays["coordinates"], geographic=asked.latitude is not None)
        sample = replace(sample, vicinity=Vicinity(asked, points))
    if "pairing" in header:
        (first, second), unpaired, notes = header["pairing"]
        rows = arrays["owners"], arrays["shares"]
        panel = Panel(sample.frame, (first, second), pd.Index(unpaired), tuple(notes), *rows)
        sample = replace(sample, panel=panel)
    settings, ensemble = Settings(**header["settings"]), Ensemble(training, groves, n_jobs)
    centring: Centring = ByForest(settings, n_jobs)
    if "centring" in header:
        learner = _learner(header["centring"], sample, arrays.get("centring/extra"))
        centring = ByAuto(sample, learner, Folds(arrays["centring/folds"]), n_jobs)
    centred = np.nan_to_num(sample.outcome) - fitted.outcome, sample.treatment - fitted.treatment
    trend = Trend(sample, centring.modifiers, *centred, training.weights, header["trend"])
    model = GrownForest(sample, settings, header["clip"], fitted, ensemble, centring, trend)
    estimand, level = header["average"]
    return SavedForest(model, estimand, level, Call(**header["call"]))


def _describe_centring(learner: Auto) -> dict[str, Any]:
    terms, modifiers = (
        [
            [(piece.column, piece.shape.name, piece.knot) for piece in term]
            for term in found.products
        ]
        for found in (learner.found, learner.modifiers)
    )
    described = {"summary": learner.summary, "penalised": learner.penalised}
    return {
        "terms": terms,
        "modifiers": modifiers,
        "index": learner.found.index.coefficients,
        **described,
    }


def _learner(stored: dict[str, Any], sample: Sample, extra: Floats | None) -> Auto:
    index = Index(tuple(stored["index"]))
    plain = index.named(sample.covariates.expand())
    found, modifiers = (
        Found.of((tuple(map(_piece, term)) for term in stored[key]), plain, index)
        for key in ("terms", "modifiers")
    )
    return Auto(found, stored["summary"], stored["penalised"], extra, modifiers)


def _piece(stored: list[Any]) -> Piece:
    column, shape, knot = stored
    return Piece(column, Shape[shape], knot)


def _sample(header: dict[str, Any], arrays: Mapping[str, Any]) -> Sample:
    codings = tuple(
        Coding(**fields | {"levels": fields["levels"] and tuple(fields["levels"])})
        for fields in header["codings"]
    )
    values, outcome, treatment = arrays["covariates"], arrays["outcome"], arrays["treatment"]
    table: dict[str, Any] = {header["outcome"]: outcome, header["treatment"]: treatment}
    for coding, entries in zip(codings, values.T, strict=True):
        if coding.levels is not None:
            codes = np.nan_to_num(entries, nan=-1).astype(np.int64)
            entries = pd.Categorical.from_codes(codes, list(coding.levels))
        table[coding.name] = from_days(entries) if coding.is_date else entries
    return Sample(
        frame=pd.DataFrame(table),
        outcome_name=header["outcome"],
        treatment_name=header["treatment"],
        outcome=outcome,
        treatment=treatment,
        covariates=Covariates(codings, values),
        weights=arrays["weights"],
        subset=arrays["subset"],
        clusters=arrays.get("clusters"),
        ids=unique_ids(pd.Series(**header["ids"])) if "ids" in header else None,
    )
