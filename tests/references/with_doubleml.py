"""DoubleML's estimates and standard errors, with linear models on the table's own folds."""

import json
import sys

import doubleml
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

table = pd.read_csv(sys.argv[1])
folds = [(np.flatnonzero(table.fold != k), np.flatnonzero(table.fold == k)) for k in range(4)]
line, logit = LinearRegression(), LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
plain = doubleml.DoubleMLData(table, "y", "d", ["x1", "x2", "x3"])
offered = doubleml.DoubleMLData(table, "y_took", "took", ["x1", "x2", "x3"], "offer")
models = {
    "irm ate": doubleml.DoubleMLIRM(plain, line, logit),
    "irm att": doubleml.DoubleMLIRM(plain, line, logit, score="ATTE"),
    "irm normalized": doubleml.DoubleMLIRM(plain, line, logit, normalize_ipw=True),
    "plr": doubleml.DoubleMLPLR(plain, line, logit),
    "iivm": doubleml.DoubleMLIIVM(offered, line, logit, logit),
    "pliv": doubleml.DoubleMLPLIV(offered, line, line, line),
}
figures = {"DoubleML": doubleml.__version__}
for name, model in models.items():
    model.set_sample_splitting(folds).fit()
    figures[name] = [model.coef[0], model.se[0]]
groups = models["irm ate"].gate(pd.get_dummies(table.x3, prefix="x3"))
figures["gate"] = groups.summary[["coef", "std err"]].to_numpy().tolist()
print(json.dumps(figures))
