"""Coverage in groups, in two-stage designs, and of `reach`, with either model wrong."""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from scipy.special import expit

import knockon as ko
from benchmarks import harness
from knockon.parallel import map_tasks

RUNS = 1000
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "z"], "unit": "id", "n_jobs": 1}
MODELS = {
    "default": {},
    "outcome wrong": {"outcome_model": "~ z", "treatment_model": "linear"},
    "treatment wrong": {"outcome_model": "linear", "treatment_model": "~ z"},
}
GROUPS = {"2 to 5": (2, 5, 400), "10 to 40": (10, 40, 100), "500": (500, 500, 60)}
POLICY, BASELINE = 0.55, 0.4


def in_groups(rng, smallest, largest, count):
    """A table with a confounder x, and what the outcome would be without any treatment."""
    sizes = rng.integers(smallest, largest + 1, count)
    group = np.repeat(np.arange(count), sizes)
    shared, own = rng.normal(size=(2, count))[:, group], rng.normal(size=(3, len(group)))
    table = pd.DataFrame({"id": range(len(group)), "group": group, "z": own[2]})
    table["x"], table["others"] = 0.5 * shared[0] + own[0], sizes[group] - 1
    return table.assign(y=table["x"] + 0.5 * shared[1] + own[1])


def response(own, share):
    return 0.5 * own + share - 0.4 * own * share


def with_response(table, treated):
    share = (treated.groupby(table["group"]).transform("sum") - treated) / table["others"]
    table = table.assign(a=treated, y=table["y"] + response(treated, share))
    return table, ko.Network.from_groups(table, "id", "group")


def scored(fit, truth):
    return fit.tidy().assign(truth=truth)


def observational(sizes, models, rng):
    table = in_groups(rng, *GROUPS[sizes])
    keen = 0.7 * rng.normal(size=len(table))[table["group"]]
    treated = 1.0 * (rng.random(len(table)) < expit(0.5 * table["x"] + keen))
    options = MODELS[models] | {"policy": POLICY, "baseline": BASELINE, "propensity_feature": False}
    fit = ko.aaipw(*with_response(table, treated), **ROLES, **options)
    mean, reference = response(POLICY, POLICY), response(0, BASELINE)
    direct, overall = response(1, POLICY) - response(0, POLICY), mean - response(BASELINE, BASELINE)
    spillover = response(0, POLICY) - reference
    return scored(fit, [mean, direct, spillover, direct + spillover, overall])


def two_stage(count, models, rng):
    """Groups of 20 at 0, 0.25 or 0.75, so that a unit sees 14 or 15 of its 19 others treated."""
    table = in_groups(rng, 20, 20, count)
    design = ko.saturation_design(table, group="group", saturations=[0, 0.25, 0.75])
    table = design.assign(int(rng.integers(1 << 31)))
    options = {"treatment_model": ko.TwoStage("group", "saturation")}
    options |= {"default": {}, "outcome wrong": {"outcome_model": "~ z"}}[models]
    fit = ko.aaipw(*with_response(table, table["treatment"]), **ROLES, **options)
    treated, untreated = response(1, 14 / 19), response(0, 15 / 19)
    mean = 0.75 * treated + 0.25 * untreated
    return scored(fit, [mean, treated - untreated, untreated, treated, mean])


def smooth(places, rng):
    return np.cos(places @ rng.normal(0, 6, (2, 30)) + rng.uniform(0, 7, 30)).sum(axis=1) / 15**0.5


def on_map(shocks, models, rng):
    """Rings of about 7, 20 and 31 units. The nearest acts through the root of its count."""
    places, (x, z, noise) = rng.random((2000, 2)), rng.normal(size=(3, 2000))
    table = pd.DataFrame({"id": range(2000), "east": places[:, 0], "north": places[:, 1], "z": z})
    near = ko.Network.from_points(table, "id", x="east", y="north", within=[0.034, 0.068, 0.1])
    x, rings = x + 0.7 * smooth(places, rng), near.places.rings
    treated = 1.0 * (rng.random(2000) < expit(0.5 * x))
    first, second, _ = (ring @ treated for ring in rings)
    curved = models != "treatment wrong"
    nearest = np.sqrt if curved else lambda count: count / 4
    outcome = x + 0.5 * treated + nearest(first) + 0.05 * second + noise
    outcome += shocks * smooth(places, rng)
    receivers, sources = rings[0].nonzero()
    others = first[receivers] - treated[sources]
    fit = ko.reach(table.assign(x=x, a=treated, y=outcome), near, **ROLES, **MODELS[models])
    rows = scored(fit, [np.mean(nearest(others + 1) - nearest(others)), 0.05, 0])
    band = scored(fit.simultaneous(), rows["truth"])
    missed = (band["conf_low"] > band["truth"]) | (band["truth"] > band["conf_high"])
    worst = band.iloc[[missed.argmax()]].assign(term="all rings", estimate=np.nan)
    return pd.concat([rows.assign(term=[f"ring {ring}" for ring in rows["ring"]]), worst])


CASES = {
    "groups": {
        (f"groups of {sizes}", models): partial(observational, sizes, models)
        for sizes in GROUPS
        for models in MODELS
    }
    | {
        (f"two-stage, {count} groups", models): partial(two_stage, count, models)
        for count in (24, 120)
        for models in ("default", "outcome wrong")
    },
    "reach": {
        ("smooth shocks" if shocks else "independent noise", models): partial(
            on_map, shocks, models
        )
        for shocks in (0, 1)
        for models in MODELS
    },
}


def runs(case, count=RUNS):
    rows = pd.concat([case(np.random.default_rng(seed)) for seed in range(count)])
    rows["covers"] = (rows["conf_low"] <= rows["truth"]) & (rows["truth"] <= rows["conf_high"])
    return rows.assign(sound=rows["status"] == "sound", error=rows["estimate"] - rows["truth"])


def row(names, case):
    rows = runs(case)
    sound = rows[rows["sound"]].groupby("term", sort=False)
    bias = (sound["error"].mean() / sound["error"].std()).abs().max()
    cells = sound["covers"].mean().map("{:.1%}".format).to_dict()
    last = {"sound": f"{rows['sound'].mean():.0%}", "largest bias, in sds": f"{bias:.2f}"}
    return dict(zip(("data", "models"), names, strict=True)) | cells | last


def table(kind):
    cases = list(CASES[kind].items())
    return harness.markdown(list(map_tasks(lambda case: row(*case), cases, prefer="processes")))


def main():
    harness.publish(
        "validation",
        "neighbourhoods",
        "## Groups and reach",
        f"From `python -m benchmarks.studies.neighbourhoods`: the coverage of `sound` intervals in "
        f"{RUNS:,} samples. A wrong model lacks the confounder. There are 400, 100 and 60 "
        "observational groups, which share shocks and differ in take-up.",
        table("groups"),
        "`reach` on 2,000 points, with rings of 7, 20 and 31 units and a confounder that is smooth "
        "over the map. The first ring's effect is curved, unless the treatment model is wrong.",
        table("reach"),
    )


if __name__ == "__main__":
    import_module(__spec__.name).main()
