import subprocess
import sys
from pathlib import Path

AUDITS_AFTER_WARMING_UP = """
import gc, numba, numpy as np, fanobound
from fanobound.warm_up import warm_up
warm_up()

def list_loops():
    loops = (f for f in gc.get_objects() if type(f) is numba.core.registry.CPUDispatcher)
    return {(f.__name__, s) for f in loops if "fanobound" in f.__module__ for s in f.signatures}

run = fanobound.rossler(duration=500)
compiled = list_loops()
spec = fanobound.read_spec("examples/river.yaml")
fanobound.audit("examples/river.csv", spec, advice=True, candidates=["simple"], history=["1d"])
fanobound.audit(run.table, run.audit)
x, row = np.random.default_rng(0).standard_normal((3, 4000)), np.arange(4000)
panel = {"site": row % 20, "t": row // 20, "y": x[0], "m1": x[1], "m2": x[2]}
fanobound.audit(
    panel, time="t", series="site", observables=["y", "m1", "site"], horizons=[1],
    event={"column": "y", "quantile": 0.9, "within": True},
    models=[{"name": "m", "kind": "ensemble", "members": ["m*"], "at": "valid"}],
)
assert compiled and list_loops() == compiled, list_loops() - compiled
"""


def test_audits_after_warm_up_compile_no_loop():
    command = [sys.executable, "-c", AUDITS_AFTER_WARMING_UP]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
