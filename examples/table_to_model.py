"""From a table to a model, by column name: table_to_model.py [CSV [TARGET [FEATURE ...]]]"""

import sys

import pandas as pd

from minigraph.models import LinearRegression, datasets, plots, read_table

path, *names = sys.argv[1:] or [datasets.BOSTON_CSV, "MEDV", "RM", "LSTAT", "PTRATIO"]
table = pd.DataFrame(read_table(path, names, others=len(names) < 2).columns)
target = names[0] if names else table.columns[-1]
X, y = table.drop(columns=target), table[target]
plots.features(X, y, "features.png")

untrained = LinearRegression(solver="gd", epochs=0).fit(X, y)
print("Before training:", untrained.predict(X[:3]))

model = LinearRegression(solver="gd").fit(X, y)
print(f"After {model.n_iter_} epochs:", model.predict(X[:3]))
print(model.summary())

plots.report(model, X, y, "report.png")
print("Wrote features.png and report.png")
