"""The sensitivity plot's contours."""

import numpy as np
import pytest

from knockon.results.plots.confounding import contour_levels


@pytest.mark.parametrize("largest", [0.02, 0.3, 0.99])
@pytest.mark.parametrize("scale", [1e-4, -3e4])
def test_contours_spread_along_the_diagonal(largest, scale):
    shares = np.linspace(0, largest, 120)
    bounds = scale * (7 - np.sqrt(shares[:, None] * shares / (1 - shares)))
    nearest = np.abs(bounds.diagonal()[:, None] - contour_levels(bounds)).argmin(axis=0)
    assert np.diff([0, *np.sort(nearest), 119]).max() < 22
    assert len(set(nearest)) == 8
