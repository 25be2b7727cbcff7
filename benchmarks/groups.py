"""Many groups on one process and on two. These are clock times: they need two idle cores."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Row, peak_bytes, seconds
from threadpoolctl import threadpool_limits

import entrofit as ef

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def samples(count):
    return dict(enumerate(np.random.default_rng(0).gamma(2, size=(count, 50))))


def timed(call, *arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def library():
    for count in (1000, 10_000):
        groups = samples(count)
        two, shared = timed(ef.fit_groups, ef.from_sample, groups, n_jobs=2)
        one, alone = timed(ef.fit_groups, ef.from_sample, groups)
        gap = max(abs(shared[key].median() - alone[key].median()) for key in range(0, count, 50))
        quality = f"medians differ by {gap:.1g}"
        yield Row(f"{count:,} groups of 50 values, two processes", "one process", two, one, quality)
        if count == 1000:
            loop, _ = timed(list, map(ef.from_sample, groups.values()))
            memory = peak_bytes(lambda groups=groups: ef.fit_groups(ef.from_sample, groups))
            yield Row(f"{count:,} groups, one process", "a plain loop", one, loop, "", memory)


def command_line():
    """With intervals, start-up included. BLAS's own threads are on unless a row says otherwise."""
    default = {name: value for name, value in os.environ.items() if name not in THREAD_SETTINGS}
    single = default | dict.fromkeys(THREAD_SETTINGS, "1")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sites.csv")
        lines = [f"{key},{x:.3f}\n" for key, sample in samples(500).items() for x in sample]
        path.write_text("site,x\n" + "".join(lines))

        def run(jobs, environment):
            command = [sys.executable, "-m", "entrofit", "density", path, "--by", "site"]
            options = {"env": environment, "check": True, "capture_output": True}
            return timed(subprocess.run, [*command, "--jobs", jobs], **options)[0]

        one, two, name = run("1", default), run("2", default), "entrofit density --by, 500 groups"
        yield Row(f"{name}, --jobs 2", "--jobs 1", two, one)
        yield Row(f"{name}, --jobs 1", "the same with one BLAS thread", one, run("1", single))
        yield Row(f"{name}, --jobs 2", "the same with one BLAS thread", two, run("2", single))


def small_fits_under_threads():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 20)), rng.gamma(2, size=200)
    fits = {
        "Sample fit with an interval": lambda: ef.from_sample(y).quantile_interval(0.99),
        "Default regression, 200 x 20": lambda: ef.EntropyRegressor().fit(X, y),
    }
    for name, fit in fits.items():
        fit()  # loads the BLAS libraries, which can be limited only then
        times = []
        for threads in (os.cpu_count(), 1):
            with threadpool_limits(threads):
                times.append(seconds(fit, clock=time.perf_counter))
        yield Row(f"{name}, a BLAS thread per core", "the same with one BLAS thread", *times)


BENCHMARKS = [library, command_line, small_fits_under_threads]
