"""Names for the array types used throughout, and two operations that numpy lacks."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# The names say what an array holds. Widths vary (32 bits where memory matters), so are left open.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Flags: TypeAlias = NDArray[Any]


def ratio(above: Any, below: Any) -> Any:
    """A quotient, in which a divisor that is not positive counts as 1: so 0 / 0 is 0."""
    return above / np.where(below > 0, below, 1)


def group_sums(groups: Ints, values: Any) -> Any:
    """Sum the rows of a vector or matrix by group code."""
    count = len(groups)
    return sparse.csc_array((np.ones(count), groups, np.arange(count + 1))) @ values
