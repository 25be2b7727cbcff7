"""The distribution of a simulation's output, from a fixed budget of runs.

The design is a scrambled Sobol set, spread a little wider than the inputs themselves so that
more runs land in the tails. Each run's weight takes that widening back out.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.stats import qmc

from entrofit.core.arrays import Array, finite_vector, whole_number
from entrofit.core.axis import checked_support
from entrofit.core.density import Density
from entrofit.core.errors import ConvergenceError
from entrofit.densities.averaging.fit import fit_average
from entrofit.densities.evidence import ModelRuns
from entrofit.densities.observations import Observations

_LEAST_RUNS, _MOST_RUNS, _MOST_INPUTS = 16, 2**20, 1000
_WIDENING = 0.6  # the extra variance of a normal score, times the root of the inputs' number
# What a run is worth in independent draws. The fit trusts it less than the intervals do, since
# a surer fit picks one family and extrapolates worse.
_WORTH_IN_FIT, _WORTH_IN_INTERVALS = 2.0, 3.2
_PATIENCE = 5  # when this many runs fail before any succeeds, the model itself is broken


class ModelRunError(RuntimeError):
    """Some runs of a simulation failed, or their outputs could not be fitted.

    Attributes
    ----------
    design : array, shape (runs, inputs)
    outputs : array, shape (runs,)
        NaN where a run failed or was never started. Fill those in and call `from_runs`.
    """

    design: Array
    outputs: Array


def from_model(
    model: Callable[..., float],
    inputs: Sequence[Any],
    *,
    n_runs: int = 512,
    support: tuple[float, float] | None = None,
    random_state: int | np.random.Generator | None = 0,
    progress: bool = False,
) -> Density:
    """Fit the distribution of `model(*x)`, running the model `n_runs` times.

    Parameters
    ----------
    model : callable
        Takes one float per input and returns one number.
    inputs : sequence of frozen SciPy distributions
        They are independent.
    n_runs : int
        A power of two spreads most evenly.
    support : (lower, upper), optional
        The values that the output can take. By default `(0, inf)` if no run is negative, so
        give `(-inf, inf)` for a safety margin, whose failures lie below 0.
    random_state : int or Generator
        Scrambles the design.
    progress : bool
        Show a progress bar on standard error.

    Raises
    ------
    ModelRunError
        If a run raises or gives no finite number. It holds all the finished runs, as does a
        `KeyboardInterrupt`.

    Examples
    --------
    >>> import entrofit as ef
    >>> from scipy import stats
    >>> load, strength = stats.lognorm(0.3), stats.lognorm(0.1, scale=2.5)
    >>> usage = ef.from_model(lambda s, r: s / r, [load, strength])
    >>> lower, upper = usage.sf_interval(1)
    >>> bool(lower < 0.00188 < upper)  # the exact failure probability
    True
    """
    if not callable(model):
        raise ValueError("model must be a function of one float per input.")
    if support is not None:
        checked_support(support)
    design = model_design(inputs, n_runs=n_runs, random_state=random_state)
    outputs = np.full(len(design), np.nan)
    try:
        _run(model, design, outputs, progress)
        try:
            return from_runs(inputs, design, outputs, support=support)
        except (ValueError, ConvergenceError) as error:
            raise ModelRunError(f"The runs finished, but their fit failed: {error}") from error
    except (ModelRunError, KeyboardInterrupt) as error:
        vars(error).update(design=design, outputs=outputs)
        error.add_note(
            f"The {np.isfinite(outputs).sum()} finished runs are in this error's .design and "
            ".outputs. Once they are complete, fit them with from_runs(inputs, design, outputs)."
        )
        raise


def model_design(
    inputs: Sequence[Any], *, n_runs: int = 512, random_state: int | np.random.Generator | None = 0
) -> Array:
    """The points at which `from_model` would run a model, of shape (n_runs, inputs).

    They reach further into the tails than a plain sample of the inputs would, so fit their
    outputs with `from_runs`, never with `from_sample`.
    """
    widths = _score_widths(inputs)
    n_runs = whole_number(n_runs, "n_runs", _LEAST_RUNS, _MOST_RUNS)
    sobol = qmc.Sobol(len(inputs), rng=random_state).random_base2((n_runs - 1).bit_length())
    scores = widths * special.ndtri(sobol[:n_runs] + 2.0**-31)
    tails = special.ndtr(-np.abs(scores))
    design = np.column_stack(
        [
            np.where(score < 0, law.ppf(tail), law.isf(tail))
            for law, score, tail in zip(inputs, scores.T, tails.T, strict=True)
        ]
    )
    if not np.isfinite(design).all():
        place = np.flatnonzero(~np.isfinite(design).all(axis=0))[0]
        raise ValueError(f"Input {place} has quantiles that are not finite. Check its parameters.")
    return design


def from_runs(
    inputs: Sequence[Any],
    design: ArrayLike,
    outputs: ArrayLike,
    *,
    support: tuple[float, float] | None = None,
) -> Density:
    """Fit the outputs of runs made elsewhere, at the rows of a `model_design`.

    The rows may come in any order. The result is the one that `from_model` gives.

    Examples
    --------
    >>> import entrofit as ef
    >>> from scipy import stats
    >>> inputs = [stats.norm(10, 1), stats.norm(5, 2)]
    >>> design = ef.model_design(inputs, n_runs=256)
    >>> total = ef.from_runs(inputs, design, design.sum(axis=1))
    >>> round(total.mean(), 1), round(total.var())
    (15.0, 5)
    """
    outputs = finite_vector(outputs, "outputs")
    design = np.asarray(design, float)
    widths = _score_widths(inputs)
    if design.shape != (outputs.size, len(inputs)) or not np.isfinite(design).all():
        raise ValueError(
            f"design must hold finite numbers, with a row for each of the {outputs.size} outputs "
            f"and a column for each of the {len(inputs)} inputs. Its shape is {design.shape}."
        )
    weights = _WORTH_IN_FIT * _run_weights(inputs, design, widths)
    observed = Observations.of(outputs, weights, support, name="the output")
    runs = ModelRuns.of(observed)
    runs = replace(
        runs, size=outputs.size, weights=runs.weights * _WORTH_IN_INTERVALS / _WORTH_IN_FIT
    )
    return replace(fit_average(observed), atoms=observed.atoms, sample=runs)


def _score_widths(inputs: Sequence[Any]) -> Array:
    """How much wider than 1 each input's normal score is drawn."""
    if not isinstance(inputs, Sequence) or not 1 <= len(inputs) <= _MOST_INPUTS:
        raise ValueError(f"inputs must be a list of 1 to {_MOST_INPUTS} distributions.")
    for place, law in enumerate(inputs):
        if not hasattr(law, "isf"):
            raise ValueError(
                f"Input {place} is {law!r}, not a frozen distribution such as stats.norm(10, 2)."
            )
    # A discrete value does not tell its score, and so not its weight: it is drawn as it is.
    discrete = [hasattr(law, "pmf") or bool(getattr(law, "atoms", ())) for law in inputs]
    return np.where(discrete, 1.0, np.sqrt(1 + _WIDENING / np.sqrt(len(inputs))))


def _run_weights(inputs: Sequence[Any], design: Array, widths: Array) -> Array:
    """The inputs' density over the design's at each row, with a mean of 1."""
    widened = np.flatnonzero(widths > 1).tolist()
    if not widened:
        return np.ones(len(design))
    tails = [np.minimum(inputs[j].cdf(design[:, j]), inputs[j].sf(design[:, j])) for j in widened]
    squares = np.square(special.ndtri(np.maximum(tails, 1e-15)))
    variance = widths.max() ** 2
    if abs(squares.mean() - variance) > max((variance - 1) / 2, 8 / np.sqrt(squares.size)):
        raise ValueError(
            "These rows are not a model_design of these inputs. "
            "For the outputs of a plain random sample, use from_sample."
        )
    weights = special.softmax((1 / variance - 1) / 2 * squares.sum(axis=0))
    return np.asarray(weights * weights.size)


def _run(model: Callable[..., float], design: Array, outputs: Array, progress: bool) -> None:
    """Fill in `outputs`. One failure does not stop the other runs."""
    rows: Iterable[int] = range(len(design))
    if progress:
        from rich.console import Console
        from rich.progress import track

        rows = track(rows, "Running the model", console=Console(stderr=True))
    failures: dict[int, Exception] = {}
    for row in rows:
        try:
            outputs[row] = _finite(model(*design[row].tolist()))
        except Exception as error:
            failures[row] = error
            if len(failures) == row + 1 == _PATIENCE:
                break
    if failures:
        row, cause = next(iter(failures.items()))
        raise ModelRunError(
            f"{len(failures)} of the model's runs failed. The first was run {row}, with the "
            f"inputs {tuple(design[row].tolist())}: {type(cause).__name__}: {cause}"
        ) from cause


def _finite(output: Any) -> float:
    value = float(np.asarray(output).item())
    if not np.isfinite(value):
        raise ValueError(f"the output is {value}")
    return value
