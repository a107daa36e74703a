"""Terms: products of simple functions of single columns."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from knockon.arrays import Floats
from knockon.data.covariates import allocate


class Shape(Enum):
    """Each value is how the shape is written."""

    LINE = "{name}"
    SQUARE = "{name}^2"
    CUBE = "{name}^3"
    LOG = "log({name} - {knot:.4g})"
    STEP_UP = "[{name} > {knot:.4g}]"
    STEP_DOWN = "[{name} <= {knot:.4g}]"
    RISE = "({name} - {knot:.4g})+"
    FALL = "({knot:.4g} - {name})+"


class Piece(NamedTuple):
    column: int
    shape: Shape = Shape.LINE
    knot: float = 0.0

    @property
    def has_knot(self) -> bool:
        return self.shape not in (Shape.LINE, Shape.SQUARE, Shape.CUBE, Shape.LOG)

    def label(self, names: Sequence[str]) -> str:
        return self.shape.value.format(name=names[self.column], knot=self.knot)

    def of(self, columns: Floats) -> Floats:
        shifted = columns[:, self.column] - self.knot
        match self.shape:
            case Shape.LINE:
                return shifted
            case Shape.SQUARE:
                return shifted * shifted
            case Shape.CUBE:
                return shifted * shifted * shifted
            case Shape.LOG:
                return np.log(np.maximum(shifted, 1e-12))
            case Shape.STEP_UP:
                return (shifted > 0).astype(float)
            case Shape.STEP_DOWN:
                return (shifted <= 0).astype(float)
            case Shape.RISE:
                return np.maximum(shifted, 0)
            case Shape.FALL:
                return np.maximum(-shifted, 0)


Product = tuple[Piece, ...]


def times(product: Product, piece: Piece) -> Product:
    return tuple(sorted((*product, piece), key=lambda each: each.column))


def evaluate(products: Sequence[Product], columns: Floats) -> Floats:
    values = allocate(len(columns), len(products))
    for column, product in zip(values.T, products, strict=True):
        column[:] = product[0].of(columns) if product else 1.0
        for piece in product[1:]:
            column *= piece.of(columns)
    return values
