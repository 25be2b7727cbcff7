"""The solver, the laws and the one `Density`. Needs only NumPy and SciPy."""
