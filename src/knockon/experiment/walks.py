"""Who can affect whom: each neighbour's share of spillover, and walks that cross the arms."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from knockon.arrays import Floats
from knockon.data.ties import compact, entry_rows, with_values
from knockon.errors import LimitError, require_choice

MOST_TWO_STEP_PATHS = 100_000_000


def neighbour_shares(adjacency: sparse.csr_array, radius: int) -> sparse.csr_array:
    """Row i holds each neighbour's share of the spillover that reaches i. Isolates' are empty."""
    require_choice("radius", radius, (1, 2))
    ties = adjacency if radius == 1 else within_two_steps(adjacency)
    return with_values(ties, ties.data / ties.sum(axis=1)[entry_rows(ties)])


def within_two_steps(ties: sparse.csr_array) -> sparse.csr_array:
    """Add a tie between units two steps apart, as strong as the average tie on the way."""
    paths = np.diff(ties.indptr)[ties.indices].sum(dtype=float)
    if paths > MOST_TWO_STEP_PATHS:
        raise LimitError(
            f"This network has {paths:,.0f} paths of two steps, and the limit for `radius` 2 is "
            f"{MOST_TWO_STEP_PATHS:,}. Use `radius` 1, or leave out the largest hubs."
        )
    linked = ties.sign()
    far = linked @ linked
    if np.ptp(ties.data if ties.nnz else [1]) == 0:
        far = far.sign() * ties.data.max(initial=0)
    else:
        far = (ties @ linked + linked @ ties).multiply(far.power(-1)) / 2
    near = linked + sparse.eye_array(ties.shape[0])
    return compact(far - far.multiply(near) + ties)


def walks_across(shares: sparse.csr_array, treatment: Floats, steps: int) -> Iterator[Floats]:
    """For walks of 1, 2, ... steps, the share of each unit's that end in the other arm."""
    reached = np.column_stack([treatment, 1 - treatment])
    for _ in range(steps):
        reached = shares @ reached
        yield np.where(treatment == 1, reached[:, 1], reached[:, 0])
