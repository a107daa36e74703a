"""Times DoubleML's AIPW with linear models on the columns of an .npz file."""

import json
import sys
import time

import doubleml
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

table = pd.DataFrame(dict(np.load(sys.argv[1])))
times = []
for _ in range(int(sys.argv[2])):
    started = time.perf_counter()
    data = doubleml.DoubleMLData(table, "y", "d")
    fit = doubleml.DoubleMLIRM(data, LinearRegression(), LogisticRegression(C=np.inf)).fit()
    times.append(time.perf_counter() - started)
print(json.dumps({"seconds": min(times), "estimate": fit.coef[0]}))
