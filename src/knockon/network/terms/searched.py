"""The default columns, with the curves, products and cluster effects that the data call for."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from knockon.arrays import Floats, Ints, ratio
from knockon.data.covariates import Covariates, Features
from knockon.models.clusters import LEAST_WITHIN, cluster_means, clustering, share_within
from knockon.models.glm import fit_glm, suits_logistic
from knockon.models.search.found import Found, describe_terms, without
from knockon.models.search.index import Index
from knockon.models.search.rounds import find_terms, run_searches
from knockon.models.search.terms import Product, evaluate
from knockon.network.terms.default import DefaultTerms, exposure_variables, rounded, side_by_side
from knockon.reuse import once, once_when_called

_EVIDENT = 2.0  # standard errors of the outcome's clustering
_MOST_DUMMIES, _UNITS_PER_DUMMY = 200, 20
_SUMS, _SURROUNDINGS = "neighbour_sum", "neighbour_"
_UNITS_PER_COLUMN = 10
_MOST_OTHERS = 300  # columns that a search adjusts for without looking into them


@dataclass(frozen=True, eq=False)
class SearchedTerms:
    plain: DefaultTerms
    found: Found  # in the fixed columns
    shifting: tuple[Product, ...] = ()  # these also read own treatment or the treated share
    places: Features | None = None  # for the effects of clusters
    summary: str = ""
    spare: str = _SUMS  # how the names begin of the columns that a small network does without
    built: dict[tuple[str, ...], Features] = field(default_factory=dict)  # both models share these

    @property
    def covariates(self) -> Covariates:
        return self.plain.covariates

    @cached_property
    def fixed(self) -> Features:
        usual = _thinned(self.plain, self.spare).fixed
        if usual.names not in self.built:
            self.built[usual.names] = self._with_found(usual) if self.found.products else usual
        columns = self.built[usual.names]
        return columns if self.places is None else side_by_side(columns, self.places)

    def _with_found(self, usual: Features) -> Features:
        """A term that describes a unit may matter in its neighbours too."""
        setting = self.plain.exposure.setting
        found = self.found.features(_split_columns(self.plain)[0].values)
        own = [
            place
            for place, product in enumerate(self.found.products)
            if not any(self.found.names[piece.column].startswith("neighbour_") for piece in product)
        ]
        if setting.by_saturation is not None:
            return side_by_side(usual, found)
        means = ratio(setting.rings[0] @ found.values[:, own], setting.ring_sizes[:, [0]])
        nearby = Features(tuple(f"neighbour_mean({found.names[place]})" for place in own), means)
        return side_by_side(usual, found, nearby)

    def varying(self, units: Ints, own: Floats, treated: Floats) -> Features:
        usual = self.plain.varying(units, own, treated)
        if not self.shifting:
            return usual
        moving, fixed = _moving_columns(self.plain, units, own, treated), self._indexed
        # Only the columns that are read are copied, as there is a row for every scenario.
        read = sorted({piece.column for product in self.shifting for piece in product})
        width, names = len(fixed.names), [(fixed.names + moving.names)[c] for c in read]
        values = [
            fixed.values[units, c] if c < width else moving.values[:, c - width] for c in read
        ]
        products = [
            tuple(piece._replace(column=read.index(piece.column)) for piece in product)
            for product in self.shifting
        ]
        labels = tuple(":".join(piece.label(names) for piece in product) for product in products)
        return side_by_side(usual, Features(labels, evaluate(products, np.array(values).T)))

    def at(self, frame: pd.DataFrame) -> "SearchedTerms":
        return replace(self, plain=self.plain.at(frame), built={})

    def scaling(self, name: str) -> tuple[float, float]:
        return self.plain.scaling(name)

    @cached_property
    def _indexed(self) -> Features:
        return self.found.index.named(_split_columns(self.plain)[0])


@dataclass(frozen=True, eq=False)
class TermSearch:
    """As off a network, each model gets what either search found."""

    given: DefaultTerms
    found: Found
    of_outcome: list[Product]
    of_treatment: list[Product]
    names: tuple[str, ...]
    built: dict[tuple[str, ...], Features] = field(default_factory=dict)

    @classmethod
    def run(cls, given: DefaultTerms, *, assigned: bool) -> "TermSearch":
        """`assigned` says that a known design gave the treatment."""
        plain = _thinned(given, _SUMS)
        setting, (columns, others) = plain.exposure.setting, _split_columns(plain)
        sample, everyone = setting.sample, np.arange(len(setting))
        index = (
            Index()
            if assigned
            else once(
                partial(Index.fit, columns.values, sample.treatment, everyone),
                "index",
                columns.names,
            )
        )
        columns = index.named(columns)
        targets = [setting.sent, sample.treatment][
            : 0 if assigned else 1 + setting.separate_spillover
        ]
        load = (setting.ties @ setting.sent)[:, None]
        search = partial(find_terms, clusters=sample.clusters, shrunk=False)
        for_treatment = [
            once_when_called(
                partial(
                    search, columns.values, each, everyone, logistic=True, others=[others, load]
                ),
                "search",
                columns.names,
                each,
            )
            for each in targets
        ]
        state = everyone, sample.treatment, plain.exposure.treated(setting.sent)
        moving = _moving_columns(plain, *state)
        both = side_by_side(columns, moving)
        focus = range(len(columns.names), len(both.names))
        for_outcome = partial(
            search,
            both.values,
            sample.outcome,
            np.flatnonzero(sample.observed & (sample.weights > 0)),
            logistic=suits_logistic(sample.outcome),
            others=[others, plain.varying(*state).values],
            focus=focus,
        )
        of_outcome, *rest = run_searches([for_outcome, *for_treatment], setting.n_jobs)
        of_treatment = [product for products in rest for product in products]
        found = Found.of(
            [*of_treatment, *(without(each, focus) for each in of_outcome)], columns, index
        )
        return cls(given, found, of_outcome, of_treatment, both.names)

    def for_treatment(self) -> SearchedTerms:
        summary = f"; auto found {describe_terms(self.of_treatment, self.names)}"
        return SearchedTerms(
            self.given, self.found, summary=summary, spare=_SURROUNDINGS, built=self.built
        )

    def for_outcome(self) -> SearchedTerms:
        width = len(self.found.names)
        shifting = tuple(product for product in self.of_outcome if product[-1].column >= width)
        summary = f"; auto found {describe_terms(self.of_outcome, self.names)}"
        terms = SearchedTerms(self.given, self.found, shifting, summary=summary, built=self.built)
        if (places := _cluster_effects(terms)) is None:
            return terms
        return replace(terms, places=places, summary=f"{summary}; compares within clusters")


def _thinned(plain: DefaultTerms, spare: str) -> DefaultTerms:
    """In a small network, a slope for everything would fit noise and seem to decide treatment."""
    names, groups = plain.fixed.names, plain.exposure.setting.groups
    described = sum(name.startswith("neighbour_mean") for name in names)
    # Each covariate comes three times, but of a group's columns its means are the most.
    room = len(plain.fixed.values) / 3 if groups is None else len(groups.sizes)
    if _UNITS_PER_COLUMN * described <= room:
        return plain
    kept = np.array([not name.startswith(spare) for name in names])
    return replace(plain, fixed=plain.fixed.select(kept))


def _split_columns(plain: DefaultTerms) -> tuple[Features, Floats]:
    """The covariates and their means over neighbours, which are searched; and the other columns."""
    own = tuple(map(str, plain.covariates.names))
    dummies = tuple(f"{name}: " for name in own)
    names = np.array(plain.fixed.names, dtype=object)
    searched = np.array(
        [name in own or name.startswith((*dummies, "neighbour_mean(")) for name in names]
    )
    others = np.flatnonzero(~searched)[1:_MOST_OTHERS]
    columns = Features(tuple(names[searched]), rounded(plain.fixed.values[:, searched]))
    return columns, plain.fixed.values[:, others]


def _moving_columns(plain: DefaultTerms, units: Ints, own: Floats, treated: Floats) -> Features:
    exposure, columns = plain.exposure, {plain.exposure.setting.sample.treatment_name: own}
    if exposure.levels is None:
        share = exposure_variables(exposure, units, treated[:, :1])["treated_share"]
        columns["treated_share"] = rounded(share)
    return Features.stack(columns, len(units))


def _cluster_effects(terms: SearchedTerms) -> Features | None:
    """Columns for the clusters, where their outcomes differ and exposure varies within them.

    Where a cluster is the neighbourhood, they would absorb the spillover. With no clusters named,
    the large, separate parts of a network stand in for them.
    """
    from scipy.sparse.csgraph import connected_components

    exposure = terms.plain.exposure
    setting, sample = exposure.setting, exposure.setting.sample
    clusters = sample.clusters
    if setting.groups is not None:
        return None
    if clusters is None:
        parts = connected_components(setting.ties, connection="strong")[1]
        large = np.bincount(parts)[parts] >= _UNITS_PER_DUMMY
        clusters = np.unique(np.where(large, parts, -1), return_inverse=True)[1]
        if len(np.unique(parts[large])) < 2:
            return None
    treated = exposure.treated(setting.sent)
    share = ratio(treated[:, 0], setting.ring_sizes[:, 0])
    own = np.column_stack([np.ones(len(share)), sample.treatment, setting.sent])
    deviations = np.column_stack([share, own[:, 1:]])
    deviations -= cluster_means(deviations, clusters)
    own[:, 1:] = deviations[:, 1:]
    left = deviations[:, 0] - fit_glm(own, deviations[:, 0], logistic=False).predict(own)
    if left.var() < LEAST_WITHIN * share.var() or (
        share_within(sample.treatment, clusters) < LEAST_WITHIN
    ):
        return None
    varying = terms.varying(np.arange(len(share)), sample.treatment, treated)
    design, observed = side_by_side(terms.fixed, varying).values, sample.observed
    fit = fit_glm(design, sample.outcome, logistic=False, weights=observed.astype(float))
    residual = (sample.outcome - fit.predict(design))[observed]
    if clustering(residual, clusters[observed]) < _EVIDENT:
        return None
    count = clusters.max() + 1
    if count <= min(_MOST_DUMMIES, observed.sum() // _UNITS_PER_DUMMY):
        return Features.stack({f"cluster {k}": clusters == k for k in range(1, count)}, len(share))
    names = tuple(f"cluster_mean({name})" for name in varying.names)
    return Features(names, cluster_means(varying.values, clusters))
