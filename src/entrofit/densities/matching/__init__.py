"""The engine behind every fit that matches given moments or values of a Laplace transform."""
