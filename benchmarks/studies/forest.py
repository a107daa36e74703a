"""Causal forests: accuracy beside grf, coverage of the averages, and first differences."""

import hashlib
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

import knockon as ko
from benchmarks.forests import scenarios
from benchmarks.forests.designs import DESIGNS, draw, roles
from benchmarks.forests.runners import run_grf
from benchmarks.harness import DATA, PEERS, markdown, publish
from knockon.parallel import map_tasks

ROWS, TREES, SEEDS = 10_000, 500, 5
DESIGN_REPEATS, SCENARIO_REPEATS = 400, 200
MAILED = 60_000
WEAK_EFFECTS = {
    "two groups": lambda t: 0.02 + 0.05 * t.coats,
    "smooth": lambda t: 0.065 + 0.015 * (np.log(t.spent) - 5) - 0.003 * t.months,
    "a product": lambda t: 0.02 + 0.04 * t.coats * (t.months < 7) + 0.02 * (t.area == "a"),
}


def kept_grf_file(table):
    """grf takes minutes over these tables, so its effects are kept beside its environment."""
    digest = hashlib.sha256(table.round(6).to_csv().encode()).hexdigest()[:20]
    return PEERS / "grf-effects" / f"{digest}-{TREES}.npy"


def grf_effects(table):
    path = kept_grf_file(table)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, run_grf(table, TREES, threads=1)[1])
    return np.load(path)


def pointwise(design, seed):
    """The RMSE and the coverage of the units' effects: ours, then grf's."""
    table, truth, _ = draw(design, ROWS, seed)
    ours = ko.causal_forest(table, **roles(table), trees=TREES, n_jobs=1).predict()
    fits = (ours["estimate"], ours["std_error"] ** 2), grf_effects(table)
    squares = [((effects - truth) ** 2, variances) for effects, variances in fits]
    return [(np.sqrt(np.mean(sq)), np.mean(sq < 1.96**2 * variances)) for sq, variances in squares]


def accuracy(design):
    ours, grf = np.mean(list(map_tasks(partial(pointwise, design), range(SEEDS))), axis=0)
    return {
        "design": design,
        "RMSE": f"{ours[0]:.4f}",
        "grf's RMSE": f"{grf[0]:.4f}",
        "ratio": f"{ours[0] / grf[0]:.3f}",
        "coverage": f"{ours[1]:.1%}",
        "grf's coverage": f"{grf[1]:.1%}",
    }


def design_average(design, seed):
    table, _, truth = draw(design, scenarios.ROWS, SEEDS + seed)
    fit = ko.causal_forest(table, **roles(table), trees=scenarios.TREES, seed=seed, n_jobs=1)
    return {f"{design}: ATE": (fit.tidy().iloc[0], truth)}


def coverage(scenario, repeats):
    """A test with no true value counts as covering when it does not reject."""
    outcomes = defaultdict(list)
    for results in map_tasks(scenario, range(repeats), prefer="processes"):
        for name, (row, truth) in results.items():
            covers = row.p_value >= 0.05 if truth is None else row.conf_low < truth < row.conf_high
            outcomes[name].append((row.estimate - (truth or 0), row.std_error, covers))
    for name, values in outcomes.items():
        errors, std_errors, covers = np.array(values).T
        yield {
            "case": name,
            "samples": f"{repeats:,}",
            "bias": f"{errors.mean():z.3f}",
            "spread": f"{errors.std():.3f}",
            "mean std error": f"{std_errors.mean():.3f}",
            "coverage": f"{covers.mean():.1%}",
        }


def mailing(kind, seed, rows):
    """An e-mail raises visits, from about 11%, by 2 to 8 points."""
    rng = np.random.default_rng([list(WEAK_EFFECTS).index(kind), seed])
    table = pd.DataFrame({"months": rng.integers(1, 13, rows), "spent": rng.lognormal(5, 1, rows)})
    table[["shoes", "coats", "new"]] = rng.integers(2, size=(rows, 3))
    table[["area", "channel"]] = rng.choice(list("abc"), (rows, 2))
    base = 0.13 - 0.004 * table.months + 0.015 * (np.log(table.spent) - 5).clip(-2, 2)
    effect, mailed = WEAK_EFFECTS[kind](table), rng.integers(2, size=rows)
    return table.assign(w=mailed, y=rng.random(rows) < base + effect * mailed), effect


def held_out_moments(kind, leaf_size, seed):
    table, (new, truth) = mailing(kind, seed, MAILED)[0], mailing(kind, SEEDS, ROWS)
    fit = ko.causal_forest(table, **roles(table), trees=TREES, leaf_size=leaf_size, n_jobs=1)
    return np.cov(fit.predict(new).estimate, truth)[0]


def calibration(kind):
    row = {"effect": kind}
    for name, size in (("slope", None), ("with leaves of 5", 5)):
        moments = map_tasks(partial(held_out_moments, kind, size), range(SEEDS))
        spreads, products = np.transpose(list(moments))
        slopes = products / spreads
        row[name] = (
            f"{products.sum() / spreads.sum():.2f} ({slopes.min():.2f} to {slopes.max():.2f})"
        )
    return row


def recovery():
    table, truth = scenarios.panel(0, rows=ROWS)
    fit = scenarios.fit_panel(table)
    effects = fit.predict()
    covered = ((effects["conf_low"] < truth) & (truth < effects["conf_high"])).mean()
    return (
        f"On a simulated panel of {ROWS:,} units whose effects run evenly from 0 to 2, "
        f"`did_forest` has an RMSE of {np.sqrt(np.mean((effects['estimate'] - truth) ** 2)):.3f} "
        f"and a correlation with the truth of {np.corrcoef(effects['estimate'], truth)[0, 1]:.3f}, "
        f"and its intervals cover {covered:.0%} of units. The true ATT is 1: the forest gives "
        f"{_figure(fit, 3)} and the plain regression {_figure(fit.unadjusted, 3)}."
    )


def placebo():
    wide = pd.read_csv(DATA / "iid" / "nsw_cps_did" / "nsw_cps_did.csv").assign(constant=1)
    long = pd.concat([wide.assign(year=year, earnings=wide[f"re{year}"]) for year in (75, 78)])
    names = {"outcome": "earnings", "treatment": "experimental", "unit": "id", "time": "year"}
    covariates = ["age", "educ", "black", "married", "nodegree", "hisp", "re74"]
    forest = ko.did_forest(long, **names, covariates=covariates)
    fits = {
        "plain regression": forest.unadjusted,
        "`did_forest`, with a constant covariate": ko.did_forest(
            long, **names, covariates="constant", trees=200
        ),
        "`did`": ko.did(long, **names, covariates=covariates),
        "`did_forest`": forest,
    }
    return [{"method": name, "ATT (std error)": _figure(fit, 1)} for name, fit in fits.items()]


def _figure(fit, decimals):
    row = fit.tidy().iloc[0]
    return f"{row.estimate:,.{decimals}f} ({row.std_error:,.{decimals}f})"


def main():
    cases = [(partial(design_average, design), DESIGN_REPEATS) for design in DESIGNS]
    cases += [(scenario, SCENARIO_REPEATS) for scenario in scenarios.SCENARIOS]
    publish(
        "validation",
        "forest",
        "## Causal forests",
        f"Out-of-bag effects beside grf's on the same tables: {ROWS:,} rows, 10 columns and "
        f"{TREES} trees, averaged over {SEEDS} seeds. Coverage is the share of units whose 95% "
        "interval holds their true effect. Run `python -m benchmarks.studies.forest`.",
        markdown([accuracy(design) for design in DESIGNS]),
        f"Weak effects: {MAILED:,} simulated customers, and an e-mail that adds 2 to 8 points to a "
        "yes/no outcome. The slope of true effects in predicted ones, for new customers, is 1 if "
        f"they are rightly spread. It is pooled over {SEEDS} samples, whose range is in brackets.",
        markdown([calibration(kind) for kind in WEAK_EFFECTS]),
        f"95% intervals for averages, with {scenarios.ROWS:,} rows and {scenarios.TREES} trees. "
        "For the calibration test, coverage is how often it does not reject at 5%.",
        markdown([row for case in cases for row in coverage(*case)]),
        recovery(),
        "The untrained controls of the National Supported Work experiment against the Current "
        "Population Survey (LaLonde 1986; Smith and Todd 2005), in dollars. The true effect is 0.",
        markdown(placebo()),
    )


if __name__ == "__main__":
    main()
