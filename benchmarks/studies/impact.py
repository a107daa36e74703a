"""Causal impact: agreement with R, and simulated false alarms and power."""

import json

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import knockon as ko
from benchmarks.harness import DATA, markdown, publish
from knockon.parallel import map_tasks

BEFORE, AFTER = 70, 30
RUNS, DRAWS, SEEDS = 1000, 1000, 10
MODELS = ("robust", "classic")
LIFTS = (1, 2)

# Autocorrelation and sd of the noise, the walk's step, the slope, and the size of the weekly season
KINDS = {
    "independent": (0, 1, 0, 0, 0),
    "AR 0.5": (0.5, 1, 0, 0, 0),
    "walk 0.1 + AR 0.5": (0.5, 1, 0.1, 0, 0),
    "walk 0.3 + AR 0.8": (0.8, 1, 0.3, 0, 0),
    "walk 0.3 + independent": (0, 1, 0.3, 0, 0),
    "walk 0.3 alone": (0, 0, 0.3, 0, 0),
    "trend 0.03 + AR 0.5": (0.5, 1, 0, 0.03, 0),
    "weekly season + walk 0.1 + AR 0.5": (0.5, 1, 0.1, 0, 2),
}


def autoregression(random, coefficient, rows):
    """Stationary, with sd one."""
    shocks = random.normal(size=rows + 100) * np.sqrt(1 - coefficient**2)
    return lfilter([1], [1, -coefficient], shocks)[100:]


def null_series(kind, run):
    autocorrelation, noise, step, slope, season = KINDS[kind]
    random, rows = np.random.default_rng([2015, run]), BEFORE + AFTER
    time = np.arange(rows)
    control = 100 + 2.3 * autoregression(random, 0.9, rows)
    outcome = (
        1.2 * control
        + noise * autoregression(random, autocorrelation, rows)
        + step * random.normal(size=rows).cumsum()
        + slope * time
        + season * random.normal(size=7)[time % 7]
    )
    return pd.DataFrame({"y": outcome, "x": control}, pd.date_range("2024-01-01", periods=rows))


def interval(data, **options):
    return ko.causal_impact(data, n_jobs=1, **options).tidy().loc[0, ["conf_low", "conf_high"]]


def null_intervals(task):
    kind, model = task
    # The classic model is told the season; the default has to find it from the dates.
    seasons = 7 if model == "classic" and KINDS[kind][-1] else None
    options = {"outcome": "y", "start": "2024-03-11", "model": model, "seasons": seasons}
    found = (interval(null_series(kind, s), **options, draws=DRAWS, seed=s) for s in range(RUNS))
    return np.array(list(found), dtype=float).T


def simulated():
    tasks = [(kind, model) for kind in KINDS for model in MODELS]
    results = map_tasks(null_intervals, tasks, label="No effect", prefer="processes")
    ends = dict(zip(tasks, results, strict=True))

    def both(kind, measure):
        return " / ".join(measure(*ends[kind, model]) for model in MODELS)

    # Later outcomes never enter the fit, so adding an effect just moves the interval.
    return [
        {
            "noise": kind,
            "false alarms": both(kind, lambda low, high: f"{np.mean((low > 0) | (high < 0)):.1%}"),
            "mean width": both(kind, lambda low, high: f"{np.mean(high - low):.2f}"),
            **{
                f"finds +{lift}": both(kind, lambda low, _, by=lift: f"{np.mean(low + by > 0):.0%}")
                for lift in LIFTS
            },
        }
        for kind in KINDS
    ]


def against_r():
    rows = []
    for path in sorted((DATA / "series").glob("*/reference.json")):
        reference, name = json.loads(path.read_text()), path.parent.name
        if not reference["r_published"]:
            continue
        data = ko.read_table(path.with_name(f"{name}.csv"))
        options = {
            "outcome": reference["response"],
            "time": data.columns[0],
            "start": reference["post_period"][0],
            "seasons": reference["model_args"].get("nseasons"),
        }
        fits = [ko.causal_impact(data, **options, model="classic", seed=s) for s in range(SEEDS)]
        ours = pd.concat(fit.tidy().head(1) for fit in fits).mean(numeric_only=True)
        effect, low, high = reference["r_published"]["average_derived"]
        rows.append(
            {
                "series": name,
                "R": f"{effect:.4g} ({low:.4g} to {high:.4g})",
                "classic": f"{ours.estimate:.4g} ({ours.conf_low:.4g} to {ours.conf_high:.4g})",
                "gap in sds": f"{abs(ours.estimate - effect) / ours.std_error:.2f}",
                "ratio of widths": f"{(ours.conf_high - ours.conf_low) / (high - low):.2f}",
            }
        )
    return rows


def main():
    publish(
        "validation",
        "impact",
        "## Causal impact",
        "From `python -m benchmarks.studies.impact`. The classic model's average effect and 95% "
        f"interval, averaged over {SEEDS} seeds, beside published results of R's CausalImpact:",
        markdown(against_r()),
        f"{RUNS:,} series of each kind with no effect: {BEFORE} days before, {AFTER} after, one "
        f"control, noise of sd 1, {DRAWS:,} draws. Each cell is robust / classic. Where a model "
        "raises many false alarms, its power is partly those alarms. The robust priors were tuned "
        "on series of these kinds.",
        markdown(simulated()),
    )


if __name__ == "__main__":
    main()
