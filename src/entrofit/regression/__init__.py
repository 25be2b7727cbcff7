"""Randomized models as scikit-learn estimators."""
