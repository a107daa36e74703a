"""Time bsts-causalimpact in its own environment. Arguments: file, rows before, season, repeats."""

import json
import sys
import time

import pandas as pd
from causal_impact import CausalImpact

data, (before, season, repeats) = pd.read_csv(sys.argv[1]), map(int, sys.argv[2:])
# 1,000 kept draws, after a fifth of the warm-up that it takes by default.
options = {"niter": 1100, "nwarmup": 100, "nseasons": season or None}
times = []
for _ in range(repeats):
    started = time.perf_counter()
    CausalImpact(data, [0, before - 1], [before, len(data) - 1], model_args=options)
    times.append(time.perf_counter() - started)
print(json.dumps(min(times)))
