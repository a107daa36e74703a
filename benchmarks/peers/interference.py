"""statspai's test of no spillover on each saved sample: the p-values, and the seconds for one."""

import json
import sys
import time

import numpy as np
import statspai
from scipy import sparse

samples, ties = np.load(sys.argv[1]), sparse.load_npz(sys.argv[2])
p_values, times = [], []
for seed, (treated, outcome) in enumerate(samples):
    started = time.perf_counter()
    found = statspai.interference_test(outcome, treated, ties, n_perm=int(sys.argv[3]), seed=seed)
    times.append(time.perf_counter() - started)
    p_values.append(float(found.pvalue))
print(json.dumps([p_values, min(times)]))
