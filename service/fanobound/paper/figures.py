"""The paper's four figures."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fanobound.paper import experiments
from fanobound.paper.experiments import MISS_COSTS, Experiment
from fanobound.schema import ProgressCallback, ignore_progress

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#555555"
ERROR_LABEL = "error / trivial error"


def draw_figures(
    output_directory: Path,
    *,
    duration: float,
    seed: int = 0,
    grid: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> dict[Path, str]:
    """Write the four figures into `output_directory`, and return each file's caption."""
    output_directory.mkdir(parents=True, exist_ok=True)

    def scale_progress(start: float, width: float) -> ProgressCallback:
        return lambda fraction: progress(start + width * fraction)

    flow_100 = experiments.run_flow_experiment(100, duration, seed, grid, scale_progress(0, 0.7))
    flow_40 = experiments.run_flow_experiment(40, duration, seed, grid, scale_progress(0.7, 0.25))
    rossler = experiments.run_rossler_experiment(duration, seed, scale_progress(0.95, 0.02))
    figures = [_plot_rossler_series(rossler), _plot_rossler_limits(rossler)]
    figures += [_plot_flow_series(flow_100), _plot_flow_limits({100: flow_100, 40: flow_40})]
    captions = {}
    for number, (figure, caption) in enumerate(figures, 1):
        path = output_directory / f"figure-{number}.png"
        figure.savefig(path, dpi=100)
        captions[path] = caption
    progress(1)
    return captions


def _plot_rossler_series(run: Experiment) -> tuple[Figure, str]:
    figure = _make_figure()
    names = {"theta1": "θ₁", "theta2": "θ₂", "theta3": "θ₃"}
    axes = figure.subplot_mosaic(
        [["orbit", name] for name in names], per_subplot_kw={"orbit": {"projection": "3d"}}
    )
    t = run.get_series("t")
    orbit = [run.get_series(name)[t < 500] for name in names]
    axes["orbit"].plot(*orbit, color=BLUE, linewidth=0.4)
    axes["orbit"].set(xlabel="θ₁", ylabel="θ₂", zlabel="θ₃", title="(a) The trajectory")
    axes["orbit"].locator_params(nbins=4)
    for name, label in names.items():
        axes[name].plot(t[t < 100], run.get_series(name)[t < 100], color=BLUE, linewidth=1)
        axes[name].set(ylabel=label, xlim=(0, 100))
        axes[name].tick_params(labelbottom=name == "theta3")
    _shade_events(axes["theta3"], t, "theta3", 100, run)
    axes["theta1"].set_title("(b) An excerpt, with events shaded")
    axes["theta3"].set_xlabel("t")
    return figure, f"Rössler events (θ₃ ≥ {run.threshold:.1f}) {_format_base_rate(run)}."


def _plot_rossler_limits(run: Experiment) -> tuple[Figure, str]:
    figure = _make_figure()
    panels = {
        "fano_bound": "(a) By the Fano bound, as in the paper",
        "minimum_error": "(b) By the minimum error",
    }
    for axes, (name, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        full, observed = run.get_limit(name, source="full_state")[0], run.get_limit(name)[0]
        axes.plot(run.leads, run.model_error, "o", color=RED, ms=4, label="logistic regression")
        axes.plot(run.leads, observed, color="black", label="limit given θ₃")
        axes.plot(run.leads, full, "--", color="black", label="limit given θ₁, θ₂ and θ₃")
        for low, high, color, label in (
            (observed, run.model_error, RED, "due to the model"),
            (full, observed, ORANGE, "due to unobserved variables"),
            (0, full, BLUE, "due to initial conditions"),
        ):
            axes.fill_between(run.leads, low, high, color=color, alpha=0.3, lw=0, label=label)
        axes.set(xscale="log", xlabel="lead", ylabel=ERROR_LABEL, ylim=(0, None), title=title)
        axes.margins(x=0)
        axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    index = int(np.argmin(abs(run.leads - 0.2)))
    return figure, (
        f"At lead 0.2 logistic regression scores {run.model_error[index]:.2f}, against a Fano "
        f"bound of {run.get_limit('fano_bound')[0, index]:.2f} and a minimum error of "
        f"{run.get_limit('minimum_error')[0, index]:.2f}."
    )


def _plot_flow_series(run: Experiment) -> tuple[Figure, str]:
    figure = _make_figure()
    axes = figure.subplot_mosaic([["u", "dissipation"], ["u", "mode_1_0"]], width_ratios=[1, 1.5])
    snapshots, eddy_time = run.reference.snapshots, run.reference.eddy_time
    assert snapshots is not None and eddy_time is not None
    side = len(snapshots["x"].unique())
    speed = np.hypot(*(snapshots[name][: side**2].to_numpy() for name in "uv")).reshape(side, side)
    box = (0, 2 * np.pi)
    image = axes["u"].imshow(speed, origin="lower", extent=(*box, *box), interpolation="bicubic")
    figure.colorbar(image, shrink=0.8)
    axes["u"].set(xlabel="x", ylabel="y", title="(a) The speed |u| at Re = 100")

    t = run.get_series("t") / eddy_time
    for name, label in {"dissipation": "D", "mode_1_0": "|û(1, 0)|"}.items():
        axes[name].plot(t[t < 750], run.get_series(name)[t < 750], color=BLUE, linewidth=1)
        axes[name].set(ylabel=label, xmargin=0)
    _shade_events(axes["dissipation"], t, "dissipation", 750, run)
    axes["dissipation"].set_title("(b) An excerpt, with events shaded")
    axes["mode_1_0"].set_xlabel("t / eddy time")
    return figure, (
        f"At Re = 100 the eddy time is {eddy_time:.3f}, and events (D ≥ {run.threshold:.3f}) "
        f"{_format_base_rate(run)}."
    )


def _plot_flow_limits(runs: dict[int, Experiment]) -> tuple[Figure, str]:
    figure, captions = _make_figure(), []
    for axes, (reynolds, run) in zip(figure.subplots(1, 2), runs.items(), strict=True):
        for cost, color in zip(MISS_COSTS, (BLUE, ORANGE, GREEN), strict=True):
            bound, low, high = run.get_limit("fano_bound", miss_cost=cost)
            axes.plot(run.leads, bound, color=color, label=f"c⁻ = {(1 + cost) / 2:g}")
            axes.fill_between(run.leads, low, high, color=color, alpha=0.2, lw=0)
            axes.plot(*run.find_min_bound(cost), "o", color=color, ms=4)
        axes.axvline(2.8, color=GREY, linestyle=":", label="the paper's lowest point")
        axes.set(xlabel="lead / eddy time", ylabel="Fano bound / trivial error", ylim=(0, 1))
        axes.set(title=f"Re = {reynolds}", xlim=(0, 15))
        lead, minimum = run.find_min_bound()
        captions.append(f"{minimum:.3f} at {lead:.2f} eddy times for Re = {reynolds}")
    axes.legend(frameon=False, loc="upper right")
    return figure, f"The lowest Fano bound is {', and '.join(captions)}."


def _make_figure() -> Figure:
    return Figure(figsize=(10, 3.8), layout="constrained")


def _shade_events(axes: Axes, t: np.ndarray, column: str, end: float, run: Experiment) -> None:
    t, values = t[t < end], run.get_series(column)[t < end]
    axes.axhline(run.threshold, color=GREY, linestyle=":", linewidth=1)
    events = (values >= run.threshold).tolist()
    transform = axes.get_xaxis_transform()
    axes.fill_between(t, 0, 1, where=events, color=RED, alpha=0.3, lw=0, transform=transform)


def _format_base_rate(run: Experiment) -> str:
    return f"fill {run.audits[1].horizons[0].base_rate:.1%} of the time"
