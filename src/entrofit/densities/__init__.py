"""Densities from samples, moments, Laplace transforms and model runs."""
