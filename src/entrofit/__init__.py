"""Maximum-entropy densities and regression models for small data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name loads on first use, so that `--help` needs no NumPy and a density no scikit-learn.
_HOMES = {
    "ConvergenceError": "core.errors",
    "Density": "core.density",
    "Discrete": "regression.priors",
    "EntropyRegressor": "regression.linear",
    "Envelope": "regression.volterra.estimator",
    "InfeasibleError": "core.errors",
    "ModelRunError": "densities.model",
    "NoMaximumError": "core.errors",
    "NonlinearRegressor": "regression.nonlinear",
    "PowerRegressor": "regression.power",
    "QuasiMomentRegressor": "regression.quasi_moments",
    "Summary": "core.summary",
    "VolterraRegressor": "regression.volterra.estimator",
    "fit_groups": "groups",
    "from_laplace": "densities.laplace",
    "from_model": "densities.model",
    "from_moments": "densities.moments",
    "from_runs": "densities.model",
    "from_sample": "densities.sample",
    "load": "storage",
    "model_design": "densities.model",
    "save": "storage",
    "volterra_terms": "regression.volterra.estimator",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from entrofit.core.density import Density as Density
    from entrofit.core.errors import ConvergenceError as ConvergenceError
    from entrofit.core.errors import InfeasibleError as InfeasibleError
    from entrofit.core.errors import NoMaximumError as NoMaximumError
    from entrofit.core.summary import Summary as Summary
    from entrofit.densities.laplace import from_laplace as from_laplace
    from entrofit.densities.model import ModelRunError as ModelRunError
    from entrofit.densities.model import from_model as from_model
    from entrofit.densities.model import from_runs as from_runs
    from entrofit.densities.model import model_design as model_design
    from entrofit.densities.moments import from_moments as from_moments
    from entrofit.densities.sample import from_sample as from_sample
    from entrofit.groups import fit_groups as fit_groups
    from entrofit.regression.linear import EntropyRegressor as EntropyRegressor
    from entrofit.regression.nonlinear import NonlinearRegressor as NonlinearRegressor
    from entrofit.regression.power import PowerRegressor as PowerRegressor
    from entrofit.regression.priors import Discrete as Discrete
    from entrofit.regression.quasi_moments import QuasiMomentRegressor as QuasiMomentRegressor
    from entrofit.regression.volterra.estimator import Envelope as Envelope
    from entrofit.regression.volterra.estimator import VolterraRegressor as VolterraRegressor
    from entrofit.regression.volterra.estimator import volterra_terms as volterra_terms
    from entrofit.storage import load as load
    from entrofit.storage import save as save
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'entrofit' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"entrofit.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
