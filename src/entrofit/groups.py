"""The same fit for many groups: in this process, in several, or on a Dask cluster."""

import copy
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

import joblib
from threadpoolctl import threadpool_limits

Key = TypeVar("Key")
Data = TypeVar("Data")
Fit = TypeVar("Fit")
_Batch: TypeAlias = dict[int, Any] | bytes
"""Results by their place among the groups, perhaps pickled."""

# Batches hide the cost of a task. Many small ones keep every worker busy to the end.
_BATCHES_PER_WORKER, _LARGEST_BATCH = 16, 100
# What joblib and Dask raise when a task takes its process down. Dask may not be installed.
_DEATHS = ("TerminatedWorkerError", "KilledWorker")
# Finding one fatal group takes about ten restarts. After this many, the cause is not one group.
_MOST_DEATHS = 50


def fit_groups(
    fit: Callable[[Data], Fit],
    groups: Mapping[Key, Data] | Iterable[tuple[Key, Data]],
    *,
    n_jobs: int | None = None,
    progress: bool = False,
) -> dict[Key, Fit | Exception]:
    """Return `{key: fit(data)}`, in the order of `groups`. A failed group maps to its exception.

    Parameters
    ----------
    fit : callable
        Takes one group's data. For an estimator: `lambda data: EntropyRegressor().fit(*data)`.
    groups : mapping
        `{key: data}`, or pairs of them, such as a pandas `groupby`.
    n_jobs : int, optional
        The number of processes, as in joblib: -1 is one per core. Inside
        `joblib.parallel_config(backend="dask")`, the work goes to the Dask cluster.
    progress : bool
        Show a bar on standard error.

    Examples
    --------
    >>> import entrofit as ef
    >>> fits = ef.fit_groups(ef.from_sample, {"weir": [3.1, 4.7, 2.2, 9.0, 5.5], "ford": []})
    >>> [type(fit).__name__ for fit in fits.values()]
    ['Density', 'ValueError']
    """
    if not callable(fit):
        raise TypeError(f"fit must be a function of one group's data, not {type(fit).__name__}.")
    pairs = list(groups.items() if isinstance(groups, Mapping) else groups)
    data = dict(pairs)
    if len(data) < len(pairs):
        raise ValueError("groups holds a key twice. Give each group its own.")
    items, results = list(data.values()), dict[int, Fit | Exception]()
    with _progress_bar(len(items), progress) as advance:
        for batch in _surviving(fit, items, n_jobs):
            results.update(batch)
            advance(len(batch))
    return {key: results[index] for index, key in enumerate(data)}


def _surviving(
    fit: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None
) -> Iterator[dict[int, Any]]:
    """Yield results by place. When a process dies, halve the rest until its group stands alone."""
    parts, deaths = [list(range(len(items)))], 0
    while parts:
        unfinished = dict.fromkeys(parts.pop())
        try:
            for sent in _batches(fit, [(index, items[index]) for index in unfinished], n_jobs):
                batch = pickle.loads(sent) if isinstance(sent, bytes) else sent
                for index in batch:
                    del unfinished[index]
                yield batch
        except Exception as error:
            if type(error).__name__ not in _DEATHS:
                raise
            rest, deaths = list(unfinished), deaths + 1
            if len(rest) > 1 and deaths < _MOST_DEATHS:
                parts += [rest[len(rest) // 2 :], rest[: len(rest) // 2]]
            else:
                yield dict.fromkeys(rest, error)


def _batches(
    fit: Callable[[Any], Any], items: list[tuple[int, Any]], n_jobs: int | None
) -> Iterator[_Batch]:
    backend, configured = joblib.parallel.get_active_backend()
    n_jobs = configured if n_jobs is None else n_jobs
    on_dask = hasattr(backend, "client") and n_jobs != 1
    workers = joblib.effective_n_jobs(n_jobs)
    size = min(len(items) // (max(workers, 1) * _BATCHES_PER_WORKER) + 1, _LARGEST_BATCH)
    tasks = (
        partial(_fit_batch, fit, items[start : start + size], on_dask or workers > 1)
        for start in range(0, len(items), size)
    )
    if on_dask:
        yield from _on_cluster(backend, tasks)
    else:
        parallel = joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
        yield from parallel(joblib.delayed(task)() for task in tasks)


def _on_cluster(backend: Any, tasks: Iterable[Callable[[], Any]]) -> Iterator[_Batch]:
    """Use the client of joblib's Dask backend, which itself waits for ever on a `KilledWorker`.

    The data travel with their task. Scattered, they would be lost with a worker that dies.
    """
    from distributed import as_completed

    submit, failed = partial(backend.client.submit, pure=False, **backend.submit_kwargs), []
    with backend.retrieval_context():
        for future in as_completed(list(map(submit, tasks))):
            if future.status == "finished":
                yield future.result()
            else:
                failed.append(future)
    for future in failed:
        yield future.result()  # raises its error, now that the other results are safe


def _fit_batch(fit: Callable[[Any], Any], items: list[tuple[int, Any]], remote: bool) -> _Batch:
    results = {}
    # BLAS's threads only slow many small fits. joblib and Dask limit them in their own workers.
    with threadpool_limits(1, "blas") if len(items) > 1 and not remote else nullcontext():
        for index, data in items:
            try:
                results[index] = fit(data)
            except Exception as error:
                results[index] = _portable(error) if remote else error
    if remote:
        # joblib's own pickler costs a tenth of a small fit, but copes with lambdas.
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            return pickle.dumps(results, pickle.HIGHEST_PROTOCOL)
    return results


def _portable(error: Exception) -> Exception:
    """An exception that cannot be rebuilt from its pickle would break the whole pool."""
    try:
        copy.deepcopy(error)
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


@contextmanager
def _progress_bar(total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    if not shown:
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("Fitting groups", total=total)
        yield lambda count: bar.advance(task, count)
