"""Coverage of intervals and rates of wrong verdicts for continuous targets, under each loss.

python -m benchmarks.quantities [RUNS] [ROWS]
"""

import sys

import numpy as np
from scipy import stats
from scipy.optimize import brentq

import fanobound
from fanobound.quantity_losses import build_quantity_loss
from fanobound.runtime.threads import map_in_threads
from support.families import generate_red_noise

POOR_HEADROOM = 0.15
LEVELS = {
    "absolute": (0.5,),
    "squared": (),
    "pinball": (0.1, 0.5, 0.9),
    "crps": tuple((np.arange(50) + 0.5) / 50),
}
FAMILIES = {
    "heavy tails": lambda x: stats.t(5, x[0] * np.tanh(x[1]) + x[2], 0.6),
    "varying spread": lambda x: stats.norm(np.abs(x[0]) - x[1], 0.4 + 0.3 * (x[2] > 0)),
    "right skew": lambda x: stats.gamma(3, 2 * np.sin(x[0]) + x[1], 0.4),
    "peaked": lambda x: stats.laplace(np.maximum(x[0], x[1]) + 0.5 * x[2], 0.4),
}
"""The distribution of the next outcome, given three autocorrelated features."""
COLUMNS = ["Minimum covered", "Ideal: `improvable`", "Ideal: `beats_limit`", "Poor: `improvable`"]


def simulate_family(name: str, loss: str, row_count: int, rng: np.random.Generator) -> tuple:
    """Return the features, the outcome that follows each row, and the ideal action."""
    distribution = FAMILIES[name](x := generate_red_noise(rng, 3, row_count, 0.7))
    ideal = [distribution.ppf(level) for level in LEVELS[loss]] or [distribution.mean()]
    return x, distribution.rvs(random_state=rng), np.column_stack(ideal)


def evaluate_run(name: str, loss: str, row_count: int, seed: int) -> list[bool]:
    """Return one value for each of `COLUMNS`."""
    rng = np.random.default_rng([seed, list(FAMILIES).index(name), list(LEVELS).index(loss)])
    compute_losses = build_quantity_loss(loss, LEVELS[loss]).compute_losses
    _, outcome, ideal = simulate_family(name, loss, 40_000, rng)
    minimum, noise = compute_losses(ideal, outcome).mean(), rng.normal(size=(40_000, 1))
    poor_loss = minimum / (1 - POOR_HEADROOM)
    std = brentq(
        lambda s: compute_losses(ideal + s * noise, outcome).mean() - poor_loss, 0, 9, xtol=1e-3
    )

    x, outcome, ideal = simulate_family(name, loss, row_count, rng)
    table = {"t": np.arange(row_count), "y": np.roll(outcome, 1)}
    table |= {f"x{index}": feature for index, feature in enumerate(x)}
    models = []
    for model, action in (
        ("ideal", ideal),
        ("poor", ideal + std * rng.normal(size=(row_count, 1))),
    ):
        columns = [f"{model}_{index}" for index in range(action.shape[1])]
        table |= dict(zip(columns, action.T, strict=True))
        entry = {
            "pinball": {
                "kind": "quantiles",
                "quantiles": dict(zip(LEVELS[loss], columns, strict=False)),
            },
            "crps": {"kind": "ensemble", "members": columns},
        }.get(loss, {"kind": "value", "column": columns[0]})
        models.append({"name": model, "horizon": 1, "at": "issue", **entry})
    spec = {"time": "t", "target": {"column": "y"}, "observables": ["x0", "x1", "x2"]}
    (horizon,) = fanobound.audit(table, spec, loss=loss, models=models).horizons
    limit = horizon.observed.minimum_error
    ideal_verdict, poor_verdict = (m.verdict for m in horizon.models)
    return [
        limit.low <= minimum <= limit.high,
        ideal_verdict == "improvable",
        ideal_verdict == "beats_limit",
        poor_verdict == "improvable",
    ]


def main(run_count: int = 3, row_count: int = 10_000) -> None:
    print("| Loss |", " | ".join(COLUMNS), "|\n|---" + "|--:" * len(COLUMNS) + "|")
    for loss in LEVELS:
        jobs = [(name, loss, row_count, seed) for name in FAMILIES for seed in range(run_count)]
        counts = np.sum(map_in_threads(lambda job: evaluate_run(*job), jobs), axis=0)
        print(f"| `{loss}` |", " | ".join(f"{n} of {len(jobs)}" for n in counts), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
