"""Random graphs to simulate on."""

import numpy as np
from numba import njit
from scipy import sparse

from knockon.arguments import checked
from knockon.arrays import Ints
from knockon.data.network import Network
from knockon.errors import OptionError, require_count

MAX_TIES = 100_000_000


@checked
def preferential_attachment(
    n: int, ties: int = 2, max_degree: int | None = None, *, seed: int = 0
) -> Network:
    """Grow a graph from `ties` isolated units, as Liu, Zhang and Tchetgen Tchetgen (2025) do.

    Each new unit makes `ties` ties, choosing by degree among the units still under `max_degree`.

    Returns:
        A network whose ids are 0 to n - 1.

    Example:
        >>> len(ko.preferential_attachment(300))
        300
    """
    require_count("ties", ties, most=1000)
    require_count("n", n, least=ties + 1, most=MAX_TIES // ties)
    require_count("seed", seed, least=0)
    if max_degree is not None and max_degree < 2 * ties:
        raise OptionError(f"`max_degree` must be at least twice `ties`, so {2 * ties} or more.")
    stream = int(np.random.default_rng(seed).integers(2**31))
    targets = _attach(n, ties, max_degree or n, stream)
    sources = np.repeat(np.arange(ties, n), ties)
    made = targets >= 0
    entries = np.ones(made.sum()), (sources[made], targets[made])
    return Network.from_sparse(sparse.coo_array(entries, shape=(n, n)))


@njit(cache=True, nogil=True)
def _attach(size: int, ties: int, max_degree: int, seed: int) -> Ints:
    np.random.seed(seed)  # noqa: NPY002 - in compiled code this is numba's own, for each thread
    targets = np.full((size - ties) * ties, -1)
    degree = np.zeros(size, np.int64)
    chosen_by = np.zeros(size, np.int64)
    tickets = np.empty(2 * size * ties, np.int64)  # one for each end of a tie
    ticket_count, open_units = 0, ties
    for unit in range(ties, size):
        first, made = (unit - ties) * ties, 0
        while made < min(ties, open_units):
            target = made
            if unit > ties:
                ticket = np.random.randint(ticket_count)  # noqa: NPY002
                target = tickets[ticket]
                if degree[target] >= max_degree:
                    ticket_count -= 1
                    tickets[ticket] = tickets[ticket_count]
                    continue
            if chosen_by[target] != unit:
                chosen_by[target], targets[first + made] = unit, target
                made += 1
        for target in targets[first : first + made]:
            degree[target] += 1
            open_units -= degree[target] == max_degree
            tickets[ticket_count], tickets[ticket_count + 1] = target, unit
            ticket_count += 2
        degree[unit] = made
        open_units += 1
    return targets
