"""The search: screen for candidates, keep those that pay their price, and build on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from knockon.arrays import Floats, Ints, group_sums, ratio
from knockon.models.glm import FIRM_PENALTY, fit_glm, independent_columns, invert, with_intercept
from knockon.models.search.screening import Screen
from knockon.models.search.stepwise import choose
from knockon.models.search.terms import Piece, Product, evaluate
from knockon.parallel import algebra_threads, map_chunks

ROWS_PER_SLOPE = 5  # with fewer, plain slopes too must earn their place
_FEWEST_ROWS = 30
_SAMPLED_ROWS, _SAMPLED_SHARE = 20_000, 50
_MOST_COLUMNS = 250
_MOST_TERMS, _ROWS_PER_TERM = 100, 15
_MOST_PIECES = 3
_LEADING_COLUMNS, _MOST_PARENTS = 12, 80
_ROUNDS, _LOGISTIC_ROUNDS = 12, 5
# A term's price is a chi-square. It rises with the number of others like it that were tried.
_TERM_PRICE, _PIECE_PRICE, _KNOT_PRICE = 6.0, 3.0, 3.0
_WORTH_A_LOOK = 5.0


def find_terms(
    columns: Floats,
    target: Floats,
    rows: Ints,
    *,
    logistic: bool,
    clusters: Ints | None = None,
    others: Sequence[Floats] = (),
    focus: Sequence[int] = (),
    shrunk: bool = True,
) -> list[Product]:
    """The terms in `columns` that a regression of the target on them, and on `others`, lacks.

    It learns from these `rows`, or an even sample of many. Products with the `focus` columns are
    always tried. With few rows for the columns, it picks those to leave free if the rest will be
    `shrunk`, and otherwise adds nothing.
    """
    rows = sampled(rows)
    target = target[rows]
    if len(rows) < _FEWEST_ROWS or np.ptp(target) == 0:
        return []
    if not logistic:
        target = (target - target.mean()) / target.std()
    columns = columns[rows]
    if not (used := _most_telling(columns, target, focus)).size:
        return []
    columns = np.asfortranarray(columns[:, used])
    focused = np.flatnonzero(np.isin(used, focus))
    base = np.hstack([columns, *(block[rows] for block in others)])
    informative = 2 * min(target.sum(), len(rows) - target.sum()) if logistic else len(rows)
    if ROWS_PER_SLOPE * base.shape[1] > informative:
        if not shrunk:
            return []
        base = columns[:, focused]
    groups = None if clusters is None else clusters[rows]
    most = int(min(_MOST_TERMS, informative // _ROWS_PER_TERM))
    search = _Search(Screen.of(columns), with_intercept(base), target, logistic, groups, most)
    found = search.run([(Piece(int(column)),) for column in focused])
    return [tuple(p._replace(column=int(used[p.column])) for p in product) for product in found]


def run_searches(
    searches: Sequence[Callable[[], list[Product]]], n_jobs: int | None
) -> list[list[Product]]:
    with algebra_threads():
        return map_chunks(lambda place, _: searches[place](), len(searches), 1, n_jobs)


def sampled(rows: Ints) -> Ints:
    return rows[:: min(-(-len(rows) // _SAMPLED_ROWS), _SAMPLED_SHARE) or 1]


@dataclass(frozen=True, eq=False)
class _Working:
    """The least-squares problem at the present fit, with the base columns taken out."""

    root: Floats  # of each row's weight, as a column
    base: Floats  # weighted
    inverse: Floats
    target: Floats  # weighted


@dataclass(frozen=True, eq=False)
class _Search:
    screen: Screen
    base: Floats
    target: Floats
    logistic: bool
    clusters: Ints | None
    most: int

    def run(self, focus: list[Product]) -> list[Product]:
        found: list[Product] = []
        working, residual = self._fit(found)
        strength = np.abs(correlations(self.screen.columns, self.target))
        leading = [(Piece(int(c)),) for c in np.argsort(-strength.round(9), kind="stable")]
        for _ in range(_LOGISTIC_ROUNDS if self.logistic else _ROUNDS):
            if not (scale := 1.0 if self.logistic else residual.std()) > 1e-6:
                break
            pieces = [(piece,) for product in found for piece in product]
            parents = [(), *focus, *leading[:_LEADING_COLUMNS], *pieces, *_extendable(found)]
            root = working.root[:, 0]
            fresh = self.screen.promising(
                list(dict.fromkeys(parents))[:_MOST_PARENTS],
                residual * root / scale,
                root**2,
                _WORTH_A_LOOK,
            )
            if not fresh:
                break
            pool = list(dict.fromkeys([*found, *pieces, *fresh]))
            kept, residual = self._choose(pool, len(found), working, residual)
            if kept == found:
                break
            found = kept
            if self.logistic:
                working, residual = self._fit(found)
        return found

    def _fit(self, found: list[Product]) -> tuple[_Working, Floats]:
        root, target, residual = np.ones(len(self.target)), self.target, None
        if self.logistic:
            design = np.hstack([self.base, self._standardised(found)])
            glm = fit_glm(design, self.target, logistic=True, penalty=FIRM_PENALTY)
            mean = glm.predict(design)
            root = np.sqrt(np.maximum(glm.slope(mean), 1e-3))
            residual = (self.target - mean) / root
            target = design @ glm.coefficients + residual / root
        base = self.base * root[:, None]
        gram = base.T @ base
        inverse = invert(gram, independent_columns(gram))
        target = target * root - base @ (inverse @ (base.T @ (target * root)))
        return _Working(root[:, None], base, inverse, target), (
            target if residual is None else residual
        )

    def _choose(
        self, pool: list[Product], held: int, working: _Working, residual: Floats
    ) -> tuple[list[Product], Floats]:
        values = self._standardised(pool)
        if self.logistic:
            values *= working.root
        on_base = working.base.T @ values
        explained, scores = working.inverse @ on_base, working.target @ values
        gram = np.block(
            [
                [values.T @ values - on_base.T @ explained, scores[:, None]],
                [scores, working.target @ working.target],
            ]
        )

        def beyond_base(places: Ints) -> Floats:
            return values[:, places] - working.base @ explained[:, places]

        # Of two terms that say the same, the earlier wins, whatever the rounding.
        prices = np.array(list(map(_price, pool))) + 1e-3 * np.arange(len(pool))
        dof = None if self.logistic else len(residual) - self.base.shape[1]
        # Few terms are ever chosen, so only those have their prices looked into.
        checked = np.zeros(len(pool), dtype=bool)
        while ((chosen := choose(gram, prices, held, self.most, dof)) & ~checked).any():
            new = np.flatnonzero(chosen & ~checked)
            prices[new] *= self._inflation(beyond_base(new), np.diag(gram)[new], residual)
            checked |= chosen
        places = np.flatnonzero(chosen)
        slopes = invert(gram, places)[places] @ gram[-1]
        return [pool[place] for place in places], working.target - beyond_base(places) @ slopes

    def _inflation(self, values: Floats, squares: Floats, residual: Floats) -> Floats:
        """How much noisier each score is than under equal, independent errors.

        Without this, terms would chase outliers, rare events and the shocks of clusters.
        """
        scores = values * residual[:, None]
        spread = np.einsum("ij,ij->j", scores, scores)
        if self.clusters is not None:
            spread = np.maximum(spread, (group_sums(self.clusters, scores) ** 2).sum(axis=0))
        variance = 1.0 if self.logistic else np.mean(residual**2)
        return np.maximum(ratio(spread, squares * variance), 1)

    def _standardised(self, products: list[Product]) -> Floats:
        values = evaluate(products, self.screen.columns)
        values -= values.mean(axis=0)
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
        values /= np.where(spread > 1e-9, spread, np.inf)
        return values


def _price(product: Product) -> float:
    return _TERM_PRICE + sum(_PIECE_PRICE + _KNOT_PRICE * piece.has_knot for piece in product)


def _extendable(found: list[Product]) -> list[Product]:
    """The terms that have room for another piece, and the full ones less a piece."""
    full = [product for product in found if len(product) == _MOST_PIECES]
    shortened = [each[:k] + each[k + 1 :] for each in full for k in range(_MOST_PIECES)]
    return [product for product in found if product not in full] + shortened


def _most_telling(columns: Floats, target: Floats, focus: Sequence[int]) -> Ints:
    """The columns that vary, or of very many those most closely tied to the target."""
    strength = np.where(np.ptp(columns, axis=0) > 0, np.abs(correlations(columns, target)), -1)
    strength[[column for column in focus if strength[column] >= 0]] = 2
    best = np.argsort(-strength, kind="stable")[:_MOST_COLUMNS]
    return np.sort(best[strength[best] >= 0])


def correlations(columns: Floats, target: Floats) -> Floats:
    scores = (target - target.mean()) / target.std()
    return ratio(scores @ columns / len(scores), columns.std(axis=0))
