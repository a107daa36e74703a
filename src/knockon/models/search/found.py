"""What the search found, as columns for a regression and as words."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from knockon.arrays import Floats
from knockon.data.covariates import Features, centre_and_scale
from knockon.models.search.index import Index
from knockon.models.search.terms import Product, Shape, evaluate

_NAMES_SHOWN = 4


@dataclass(frozen=True)
class Found:
    """Terms in named columns, each scaled as a covariate is."""

    names: tuple[str, ...] = ()  # of the columns, and then of the index if there is one
    products: tuple[Product, ...] = ()
    scalings: tuple[tuple[float, float], ...] = ()
    index: Index = field(default_factory=Index)

    @classmethod
    def of(cls, products: Iterable[Product], columns: Features, index: Index) -> "Found":
        """`columns` has the index already."""
        distinct = tuple(dict.fromkeys(product for product in products if product))
        scalings = tuple(map(centre_and_scale, evaluate(distinct, columns.values).T))
        return cls(columns.names, distinct, scalings, index)

    @property
    def width(self) -> int:
        """The number of columns that `features` takes."""
        return len(self.names) - bool(self.index.coefficients)

    def features(self, columns: Floats) -> Features:
        values = evaluate(self.products, self.index.appended(columns) if self.products else columns)
        for column, (centre, scale) in zip(values.T, self.scalings, strict=True):
            column -= centre
            column /= scale
        names = (":".join(p.label(self.names) for p in product) for product in self.products)
        return Features(tuple(names), values)


def without(product: Product, columns: Collection[int]) -> Product:
    return tuple(piece for piece in product if piece.column not in columns)


def describe_terms(products: Sequence[Product], names: Sequence[str]) -> str:
    """Such as "curves in age; products age x income"."""
    curved = [names[p.column] for p, *rest in products if not rest and p.shape is not Shape.LINE]
    joint = [" x ".join(names[p.column] for p in each) for each in products if len(each) > 1]
    kinds = {"curves in": curved, "products": joint}
    parts = [f"{kind} {_few(list(dict.fromkeys(some)))}" for kind, some in kinds.items() if some]
    return "; ".join(parts) or "no curves or products"


def _few(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
