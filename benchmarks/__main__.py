"""`python -m benchmarks [TOPIC ...]` prints a table of each job's time and its alternative's."""

import sys
from importlib import import_module

TOPICS = (
    "audits",
    "audit_scaling",
    "accuracy",
    "chaos",
    "memory",
    "advice",
    "scores",
    "information",
    "reading",
    "systems",
    "doors",
    "startup",
    "latency",
    "workers",
    "load",
    "flood",
    "first_start",
)

print("| Job | Alternative | Ours | Theirs | Ratio | Target | Note |")
print("|---|---|--:|--:|--:|--:|---|")
for topic in sys.argv[1:] or TOPICS:
    for row in import_module(f"benchmarks.{topic}").run_comparisons():
        missed = row.target is not None and row.ratio < row.target
        target = "" if row.target is None else f"{row.target:.3g}{', missed' if missed else ''}"
        ratio = f"{row.ratio:.0f}" if row.ratio >= 100 else f"{row.ratio:.3g}"
        times = f"{row.our_seconds:.3g} s", f"{row.alternative_seconds:.3g} s"
        cells = row.job, row.alternative, *times, ratio, target, row.note
        print("|", " | ".join(cells), "|", flush=True)
