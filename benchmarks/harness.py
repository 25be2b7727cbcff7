"""What every benchmark shares: a row of results, and how time and memory are taken."""

import time
import tracemalloc
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One path beside its peer, measured in the same run."""

    path: str
    peer: str
    seconds: float
    peer_seconds: float
    quality: str = ""
    peak_bytes: int | None = None


def seconds(call, budget=0.5, clock=time.process_time):
    """The best time of at least three calls. Whole processes need `time.perf_counter`."""
    times = []
    while len(times) < 3 or sum(times) < budget:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compare(path, ours, peer, theirs, quality=""):
    """Time the calls `ours` and `theirs`, and take the peak memory of `ours`."""
    return Row(path, peer, seconds(ours), seconds(theirs), quality, peak_bytes(ours))
