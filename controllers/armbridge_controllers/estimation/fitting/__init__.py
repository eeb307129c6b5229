"""Fitting inertias, friction and drives to recorded runs. `fit.fit` is the way in."""
