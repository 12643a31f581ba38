"""Timing, peak memory, and one line for each figure beside its target."""

import argparse
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"
_missed = []


def report(name, value, least=None, most=None, note=""):
    """Print a figure. One that misses its target makes `run_parts` exit with status 1."""
    met = (least is None or value >= least) and (most is None or value <= most)
    target = " ".join(
        f"{sign} {bound:g}" for sign, bound in ((">=", least), ("<=", most)) if bound is not None
    )
    verdict = ("ok" if met else "MISSED") if target else ""
    print(f"{name:<66} {value:>10.4g}  {target:<10} {verdict:<6} {note}".rstrip(), flush=True)
    if not met:
        _missed.append(name)


def seconds(call, budget_s=1.0):
    """The best time of as many calls as fit in the budget, and at least one."""
    times = []
    while sum(times) < budget_s:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_mb(call):
    """The most memory that a call holds at once, in arrays and Python objects."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def measure(name, call, *, most=None):
    """Report a call's time and peak memory, and return the time."""
    memory, taken = peak_mb(call), seconds(call)
    report(f"{name}, s", taken, most=most, note=f"{memory:.3g} MB")
    return taken


def compare(name, ours, peer_s, *, least=2):
    """Report how many times faster our call is than a peer's time."""
    memory, taken = peak_mb(ours), seconds(ours)
    report(
        f"{name}, times faster",
        peer_s / taken,
        least=least,
        note=f"{taken:.3g} s against {peer_s:.3g} s, {memory:.3g} MB",
    )


def command(*arguments, folder):
    """Wall seconds and peak resident MB of `pqcn`, as its own process."""
    start = time.perf_counter()
    program = [str(Path(sys.executable).with_name("pqcn")), *map(str, arguments)]
    with subprocess.Popen(program, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, program)
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def run_parts(description, *parts, arguments=()):
    """Run the parts named on the command line, or all of them."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=", ".join(by_name))
    names = parser.parse_args().parts or by_name
    if unknown := set(names) - set(by_name):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(by_name)}")
    for name in names:
        by_name[name](*arguments)
    sys.exit(bool(_missed))
