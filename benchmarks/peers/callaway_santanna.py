"""Times diff-diff's Callaway-Sant'Anna. Arguments: a CSV file, the controls, the covariates."""

import json
import sys
import time
import warnings

import diff_diff
import pandas as pd

warnings.simplefilter("ignore")
path, control, *covariates = sys.argv[1:]
table, times = pd.read_csv(path), []
for _ in range(5):
    started = time.perf_counter()
    fit = diff_diff.CallawaySantAnna(control_group=f"{control}_treated").fit(
        table, "y", "id", "year", "start", covariates=covariates or None, aggregate="event_study"
    )
    times.append(time.perf_counter() - started)
print(json.dumps({"seconds": min(times), "estimate": fit.overall_att}))
