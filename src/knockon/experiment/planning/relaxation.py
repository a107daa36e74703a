"""The semidefinite relaxation of Viviano and others, its rounding, and a certified lower bound."""

import warnings

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.errors import FitError, LimitError, OptionError
from knockon.experiment.planning.objective import Objective, renumbered

MOST_NODES = 1000
ROUNDINGS = 60


def require_small(units: int) -> None:
    if units > MOST_NODES:
        raise LimitError(
            f"The sdp solver takes at most {MOST_NODES:,} units, and there are {units:,}. "
            "Use the default solver."
        )


def relax_and_round(objective: Objective, xi: float, seed: int) -> tuple[Ints, float]:
    """A clustering, and a value below which no clustering's objective can fall."""
    together, bound = relax(objective, xi)
    return round_by_k_means(objective, together, xi, seed), bound


def relax(objective: Objective, xi: float) -> tuple[Floats, float]:
    """Optimise over non-negative, positive semi-definite "same cluster" matrices."""
    try:
        import cvxpy as cp
    except ImportError:
        raise OptionError("The sdp solver needs cvxpy: pip install 'knockon[sdp]'.") from None

    n = objective.units
    influences = [(matrix + matrix.T).toarray() / 2 for matrix in objective.influences()]
    together = cp.Variable((n, n), PSD=True)
    cuts = cp.hstack([cp.sum(cp.multiply(matrix, 1 - together)) for matrix in influences])
    value = xi * cp.sum(together) / n**2 + objective.weights @ cp.square(cuts)
    diagonal, positive = cp.diag(together) == 1, together >= 0
    # Scaled by n, the coefficients are near one and the solver needs far fewer steps.
    cp.Problem(cp.Minimize(n * value), [diagonal, positive]).solve(solver="SCS", eps=1e-4)
    if together.value is None:
        raise FitError("The semidefinite relaxation did not converge. Use the default solver.")

    # The solver stops short of the optimum, so its value is no bound. This is one, whatever the
    # multipliers: b^2 >= 2tb - t^2 for any t, and <M, X> >= n * (least eigenvalue of M).
    touch = np.asarray(cuts.value)
    linear = np.tensordot(2 * objective.weights * touch, influences, axes=1)
    on_diagonal = -np.asarray(diagonal.dual_value) / n
    on_entries = np.maximum(np.asarray(positive.dual_value), 0) / n
    slack = xi / n**2 - linear - np.diag(on_diagonal) - (on_entries + on_entries.T) / 2
    constant = linear.sum() - objective.weights @ touch**2 + on_diagonal.sum()
    rounding_error = 1e-12 * (1 + xi)
    bound = constant + n * np.linalg.eigvalsh(slack)[0] - rounding_error
    return np.asarray(together.value), float(bound)


def round_by_k_means(objective: Objective, together: Floats, xi: float, seed: int) -> Ints:
    """Run k-means on the top K eigenvectors for a range of K, and keep the best result."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    values, vectors = np.linalg.eigh(together)
    points = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    found = [objective.singletons()]
    for count in np.unique(np.geomspace(1, objective.units, ROUNDINGS).astype(int)):
        with warnings.catch_warnings():
            # Fewer distinct points than K is expected, and gives fewer clusters.
            warnings.simplefilter("ignore", ConvergenceWarning)
            labels = KMeans(count, n_init=2, random_state=seed).fit_predict(points[:, :count])
        found.append(renumbered(labels))
    return min(found, key=lambda labels: objective.value(labels, xi))
