"""Causal impact against bsts-causalimpact, then as the series grows, then over many fits."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import knockon as ko
from benchmarks.harness import (
    SCRIPTS,
    best_time,
    markdown,
    peak_megabytes,
    peer_python,
    publish,
    run_json,
    seconds,
)

# Rows, controls, season, and how often to repeat the timing
CASES = {"small": (100, 1, 0, 30), "large": (1000, 20, 7, 3)}
ROUNDS = 5
MODELS = ("classic", "robust")


def series(rows, controls, season):
    random = np.random.default_rng(rows)
    x = 0.3 * random.normal(size=(rows, controls)).cumsum(axis=0)
    y = x[:, :3].sum(axis=1) + random.normal(size=rows)
    if season:
        y += np.sin(2 * np.pi * np.arange(rows) / season)
    return pd.DataFrame({"y": y, **{f"x{index}": values for index, values in enumerate(x.T)}})


def fit(data, season, model, n_jobs=None):
    options = {"seasons": season, "model": model, "draws": 1000, "n_jobs": n_jobs}
    return ko.causal_impact(data, outcome="y", start=len(data) * 7 // 10, **options)


def against_peer():
    python, rows = peer_python("bsts-causalimpact", "bsts-causalimpact==1.7.0"), []
    script = SCRIPTS / "bsts.py"
    for name, (length, controls, season, repeats) in CASES.items():
        data = series(length, controls, season)
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder) / "series.csv", index=False)
            timers = [partial(run_json, python, script, path, length * 7 // 10, season, repeats)]
            timers += [
                partial(best_time, partial(fit, data, season, model, n_jobs), repeats)
                for model in MODELS
                for n_jobs in (1, None)
            ]
            # The sides take turns, so that a busy spell on the machine does not fall on just one.
            peer, *ours = np.min([[timer() for timer in timers] for _ in range(ROUNDS)], axis=0)
        for model, one, every in zip(MODELS, ours[::2], ours[1::2], strict=True):
            effective = fit(data, season, model).convergence.effective_draws
            rows.append(
                {
                    "case": f"{name}, {model}",
                    "bsts-causalimpact": seconds(peer),
                    "one thread": f"{seconds(one)} ({peer / one:.2f}x)",
                    "every core": f"{seconds(every)} ({peer / every:.2f}x)",
                    "our effective draws": f"{effective:.0f}",
                }
            )
    return rows


def growth():
    rows = []
    for length in (2000, 20_000):
        data = series(length, 20, 7)
        times = {model: best_time(partial(fit, data, 7, model), 2) for model in MODELS}
        rows.append({"rows": f"{length:,}", **{m: seconds(time) for m, time in times.items()}})
    return rows


def memory():
    data, peaks = series(100, 1, 0), []
    for fits in (50, 950):
        for _ in range(fits):
            fit(data, 0, "robust")
        peaks.append(peak_megabytes())
    return (
        f"Peak memory is {peaks[0]:.1f} MB after 50 small fits and {peaks[1]:.1f} MB after 1,000."
    )


def main():
    flat = memory()  # first, while the peak is still its own
    publish(
        "benchmarks",
        "impact",
        "## Causal impact",
        "From `python -m benchmarks.speed.impact`. Small is 100 rows and one control; large is "
        "1,000 rows, 20 controls and a weekly season. Each side keeps 1,000 draws, and the peer "
        "fits the classic model throughout. Our times include the checks on the controls.",
        markdown(against_peer()),
        "The large case, made longer:",
        markdown(growth()),
        flat,
    )


if __name__ == "__main__":
    main()
