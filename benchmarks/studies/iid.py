"""Coverage of AIPW and its relatives, and the 401(k) analysis beside its published figures."""

import numpy as np
import pandas as pd
from scipy.special import expit

import knockon as ko
from benchmarks.harness import DATA, markdown, publish
from knockon.parallel import map_tasks

UNITS, DRAWS, FOREST_DRAWS = 2_000, 1_000, 300
FORESTS = {"outcome_model": "forest", "treatment_model": "forest"}
ROLES = {"outcome": "y", "treatment": "d", "covariates": ["x1", "x2", "x3"]}
RIGHT, WRONG = "~ x1 + bend + x3", "~ x1 + x2 + x3"
PENSION = {
    "outcome": "net_tfa",
    "treatment": "p401",
    "covariates": "age db educ fsize hown inc male marr pira twoearn".split(),  # noqa: SIM905
}


def draw(seed, units=UNITS):
    """A confounded sample whose average effect is 1. `bend` is the term that wrong models lack."""
    rng = np.random.default_rng(seed)
    x1, x2, x3 = rng.uniform(-(3**0.5), 3**0.5, (3, units))
    bend = x2**2 - 1
    chance = expit(-0.3 + 0.5 * x1 + 0.7 * bend)
    d = (rng.random(units) < chance) * 1
    effect = 1 + 0.5 * x1 + 0.5 * bend
    untreated = x1 + 1.5 * bend + 0.5 * x3 + (1 + 0.3 * np.abs(x1)) * rng.normal(size=units)
    columns = {"x1": x1, "x2": x2, "x3": x3, "bend": bend, "chance": chance, "effect": effect}
    return pd.DataFrame(columns | {"d": d, "untreated": untreated, "y": untreated + d * effect})


def models(outcome, treatment):
    return ROLES | {"outcome_model": outcome, "treatment_model": treatment, "n_jobs": 1}


def robustness(seed):
    table, fits = draw(seed), {}
    for case, pair in {
        "both models right": (RIGHT, RIGHT),
        "outcome model wrong": (WRONG, RIGHT),
        "treatment model wrong": (RIGHT, WRONG),
    }.items():
        fit = fits[f"AIPW, {case}"] = ko.aipw(table, **models(*pair))
        fits[f"AIPW, {case}, no cross-fitting"] = ko.aipw(table, **models(*pair), folds=1)
        fits[f"AIPW for the ATT, {case}"] = fit.reuse("aipw", estimand="att")
        if WRONG in pair:
            fits[f"AIPW, {case}, `sandwich=False`"] = fit.reuse("aipw", sandwich=False)
    right = fits["AIPW, both models right"]
    fits["IPW, its model right"] = right.reuse("ipw")
    fits["Regression, its model right"] = right.reuse("regression_adjustment")
    fits["IPW, its model wrong"] = fits["AIPW, treatment model wrong"].reuse("ipw")
    return summarise(fits)


def variations(seed):
    table, rng = draw(seed), np.random.default_rng([1, seed])
    right, village = models(RIGHT, RIGHT), np.arange(UNITS) // 20
    seen = rng.random(UNITS) < expit(1.5 + table.bend - table.d)
    shock = rng.normal(size=UNITS // 20)[village]
    clustered = table.assign(village=village, y=table.y + table.d * shock)
    takes = table.d * (rng.normal(size=UNITS) + shock > -0.5)
    offered = table.assign(z=table.d, d=takes, y=table.untreated + shock + takes * table.effect)
    long = pd.concat([table.assign(t=0, y=shock), table.assign(t=1, y=table.y + shock)])
    curved = ROLES | {"outcome_model": RIGHT}
    return summarise(
        {
            "AIPW, over a quarter of outcomes missing, outcome model wrong": ko.aipw(
                table.assign(y=table.y.where(seen)), **models(WRONG, RIGHT)
            ),
            "AIPW, 100 clusters": ko.aipw(clustered, **right, cluster="village"),
            "AIPW for compliers": ko.aipw(offered, **right, instrument="z"),
            "Partialling out": ko.partial_linear(table.eval("y = untreated + d"), **right),
            "Difference in differences, outcome model wrong": ko.did(
                long.rename_axis("id"), **models(WRONG, RIGHT), unit="id", time="t"
            ),
            "Matching, its regression right": ko.matching(table, **curved),
            "Matching for the ATT, likewise": ko.matching(table, **curved, estimand="att"),
            "Matching, 100 clusters, likewise": ko.matching(clustered, **curved, cluster="village"),
            "Matching, its regression wrong": ko.matching(table, **ROLES),
        }
    )


def forests(seed):
    fit = ko.aipw(draw(seed), **ROLES, **FORESTS, trees=100, n_jobs=1)
    default = ko.aipw(draw(seed), **ROLES, n_jobs=1)
    return summarise({"AIPW, forests of 100 trees": fit, "AIPW, default models": default})


def summarise(fits):
    return pd.concat(fit.tidy().assign(case=case) for case, fit in fits.items())


def coverage_rows():
    population = draw(0, 4_000_000)
    att = np.average(population.effect, weights=population.chance)
    jobs = (robustness, DRAWS), (variations, DRAWS), (forests, FOREST_DRAWS)
    results = pd.concat(
        part for job, draws in jobs for part in map_tasks(job, range(draws), prefer="processes")
    )
    for case, runs in results.groupby("case", sort=False):
        truth = att if runs.term.iloc[0] == "att" else 1
        yield {
            "estimator": case,
            "samples": f"{len(runs):,}",
            "bias": f"{runs.estimate.mean() - truth:z.3f}",
            "spread": f"{runs.estimate.std():.3f}",
            "mean standard error": f"{runs.std_error.mean():.3f}",
            "coverage": f"{((runs.conf_low < truth) & (truth < runs.conf_high)).mean():.1%}",
        }


def pension_rows():
    fit = ko.aipw(pd.read_csv(DATA / "iid" / "pension" / "pension.csv"), **PENSION, **FORESTS)
    fits = [fit, fit.reuse("ipw"), fit.reuse("regression_adjustment")]
    gaps = ko.balance(*fits).tidy().query("covariate == 'db'").set_index("method").std_difference
    yield {"estimator": "Published AIPW", "estimate": "11,553.5", "error": "1,164.5", "`db`": ""}
    yield {"estimator": "Unadjusted", "estimate": "", "error": "", "`db`": f"{gaps.iloc[0]:.2f}"}
    for each in fits:
        yield {
            "estimator": each.method,
            "estimate": f"{each.estimate:,.1f}",
            "error": "none valid" if np.isnan(each.std_error) else f"{each.std_error:,.1f}",
            "`db`": f"{gaps[each.method]:.2f}",
        }


def main():
    publish(
        "validation",
        "iid",
        "## AIPW and its relatives",
        "From `python -m benchmarks.studies.iid`. The tests in `tests/average` hold "
        "estimates, standard errors and balance to 1e-6 of closed forms, DoubleML, Matching, DRDID "
        "and cobalt, and `weights @ outcome` to 1e-9 of the estimate.",
        f"Coverage of 95% intervals in samples of {UNITS:,} units. Models are linear, on five "
        "folds, unless stated. A wrong model lacks a squared term that drives both treatment and "
        f"outcome. With {DRAWS:,} samples, a coverage has a standard error of 0.7 points.",
        markdown(list(coverage_rows())),
        "The effect of joining a 401(k) plan on net financial assets, with forests as both "
        "models. The "
        "last column is the standardised difference in having a defined-benefit pension. The data "
        "are from Chernozhukov and Hansen (2004), and the published figure from the OutcomeWeights "
        "package's worked example.",
        markdown(list(pension_rows())),
    )


if __name__ == "__main__":
    main()
