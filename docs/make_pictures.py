"""Redraw the README's pictures from simulated data. Run it from the project's root."""

import numpy as np
import pandas as pd

import knockon as ko

simulation = ko.simulate(n=20_000, ties=3, max_degree=12, process="scaled")
fit = ko.aaipw(simulation.units, simulation.network, **simulation.roles, baseline=0.3)
fit.curve().plot().savefig("docs/images/policies.png", dpi=80)

generator = np.random.default_rng(1)
day = pd.date_range("2024-01-01", "2024-06-30")
north, south = 200 + 3 * generator.normal(size=(2, len(day))).cumsum(axis=1)
units = 0.6 * north + 0.4 * south + 8 * (day >= "2024-05-15") + generator.normal(0, 2, len(day))
sales = pd.DataFrame({"day": day, "units": units, "north": north, "south": south})
impact = ko.causal_impact(sales, outcome="units", time="day", start="2024-05-15")
impact.plot().savefig("docs/images/impact.png", dpi=80)
