"""Names for the array types used throughout."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

# The names say what an array holds. Widths vary (32 bits where memory matters), so are left open.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Flags: TypeAlias = NDArray[Any]
