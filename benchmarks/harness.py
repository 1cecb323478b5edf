"""Check that peers agree with boxloss, time them side by side, and print the table."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Peer(NamedTuple):
    call: Callable
    comparable: Callable = np.asarray  # turns its result into ours, outside the timing


def burst(call, seconds, pause=0.03):
    """The median time of one call. The pause lets the last contender's threads stop spinning."""
    time.sleep(pause)
    samples, repeats, deadline = [], 1, time.perf_counter() + seconds
    while not samples or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        elapsed = time.perf_counter() - start
        if elapsed < 1e-3 and not samples:
            repeats *= 4
        else:
            samples.append(elapsed / repeats)
    return statistics.median(samples)


def race(calls, rounds=5, seconds=0.15):
    """Each call's time: the median over rounds that take turns. Far slower calls run once."""
    times = {name: [burst(call, seconds)] for name, call in calls.items()}
    first, *others = times
    pace = min((times[name][0] for name in others), default=0)
    for _ in range(rounds - 1):
        for name, call in calls.items():
            if name == first or times[name][0] < 3 * pace:
                times[name].append(burst(call, seconds))
    return {name: statistics.median(samples) for name, samples in times.items()}


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def close(ours, theirs):
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    return all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-4, atol=2e-4) for a, b in pairs
    )


COMPARISON = ("Case", "boxloss", "Fastest peer", "Its time", "Ratio")


def compare(case, ours, peers, *, agree=close, rounds=5):
    """One table row against the fastest peer whose result equals ours."""
    expected, calls = ours(), {"boxloss": ours}
    for name, peer in peers.items():
        if agree(expected, peer.comparable(peer.call())):
            calls[name] = peer.call
        else:
            print(f"{case}: {name} gives other values, and is left out", file=sys.stderr)
    del expected
    times = race(calls, rounds)
    own = times.pop("boxloss")
    best = min(times, key=times.get)
    return case, duration(own), best, duration(times[best]), f"{times[best] / own:.1f}x"


_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds = time.perf_counter() - start
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


class Process(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def run_python(*arguments):
    """Run a new interpreter, from a small parent: a child's peak memory starts at its parent's."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(os.fspath, arguments)]
    *lines, last = subprocess.check_output(command, text=True).splitlines()
    seconds, peak = last.split()
    return Process(float(seconds), int(peak), "\n".join(lines))


def race_processes(commands, rounds=5):
    """The run of median time for each command, after one run that warms the caches."""
    runs = [{name: run_python(*line) for name, line in commands.items()} for _ in range(rounds + 1)]
    return {name: sorted(run[name] for run in runs[1:])[rounds // 2] for name in commands}


def table(header, rows):
    """Print a Markdown table as its rows arrive, and return its text."""
    lines = []
    for row in (row for part in ([header, ["---"] * len(header)], rows) for row in part):
        lines.append(f"| {' | '.join(map(str, row))} |")
        print(lines[-1], flush=True)
    print()
    return "\n".join(lines) + "\n"
