"""Detection of forecasts that are read wrongly: in other units, reversed, early or aggregated.

Only named conversions are tried, and each must do better than removing a bias would. Bias, poor
calibration and a lag behind the outcome are the model's own faults.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, permutations

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.forecasts import Forecast
from fanobound.alignment.pairs import Pairs
from fanobound.schema import Diagnostic
from fanobound.spec.request import AuditSpec
from fanobound.timeline.positions import compute_median_step, to_tick_count

_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 30, 2000
_MAX_WINDOW_STEPS = 400
_BLOCK_COUNT = 15
_MIN_T_STATISTIC = 3.5
"""Over 15 blocks, chance exceeds this in 0.2% of samples."""
_MAX_SCALE_ERROR = 1.6
"""The factor by which a rescaled forecast's magnitude may still differ from the outcomes'."""
_TEMPERATURE_SCALES = {"Celsius": (1, 0), "kelvin": (1, 273.15), "Fahrenheit": (1.8, 32)}
"""The factor and offset from degrees Celsius."""
_CELSIUS_RANGE = -90, 150

Finding = tuple[str, str]
"""The rest of a sentence that starts with the model's name, and the entry's field to change."""


@dataclass(frozen=True)
class _Sample:
    """One model's forecasts at a bounded number of timeline rows of one lead."""

    pairs: Pairs
    rows: np.ndarray
    forecast: np.ndarray
    """Central values of a quantity, or probabilities."""
    quantity: np.ndarray | None
    """The outcomes by timeline row, or None to compare with the event's label."""
    step: int
    """The usual number of ticks between rows."""

    def get_outcomes(self, offset: int = 0) -> np.ndarray:
        """Return the outcomes `offset` steps later in the same series; NaN where there is none."""
        timeline, outcomes = self.pairs.timeline, self.pairs.outcomes
        rows = (self.rows + offset).clip(0, len(timeline) - 1)
        exists = timeline.ticks[rows] - timeline.ticks[self.rows] == offset * self.step
        exists &= timeline.get_series(rows) == timeline.get_series(self.rows)
        values = outcomes.is_event if self.quantity is None else self.quantity
        return np.where(exists & outcomes.is_observed[rows], values[rows].astype(float), np.nan)

    def get_window(self, start: int, length: int) -> np.ndarray:
        """Return the outcomes at `length` offsets from `start`, with shape (length, rows)."""
        return np.array([self.get_outcomes(start + offset) for offset in range(length)])


def check_mismatch(
    evaluation: EvaluationSet, model_index: int, spec: AuditSpec
) -> Diagnostic | None:
    """Return a doubt if a named conversion explains most of the error of model `model_index`."""
    # Of pooled leads, the longest shows a total over leads best.
    pairs, subset = evaluation.lead_pairs[-1], evaluation.subsets[-1]
    forecast, rows = pairs.forecasts[model_index], subset.get_first_rows(50 * _MAX_SAMPLE_SIZE)
    if len(rows) < _MIN_SAMPLE_SIZE or forecast.model.kind == "score":
        return None
    step = int(compute_median_step(pairs.timeline))
    issue_interval = int(np.median(np.diff(pairs.timeline.ticks[rows]))) // step
    rows = rows[:: 1 + len(rows) // _MAX_SAMPLE_SIZE]
    quantity = pairs.target.quantity if forecast.model.is_quantitative else None
    sample = _Sample(pairs, rows, _read_center(forecast, rows), quantity, step)
    lead_steps = round(to_tick_count(pairs.timeline.grid, pairs.lead) / step)

    def iter_findings() -> Iterator[Finding]:
        if quantity is None:
            yield from _check_probabilities(sample, forecast.model.kind)
        else:
            yield from _check_temperature(sample)
        # A window's extreme is not comparable with the outcome of one row.
        if pairs.is_indexed_by_issue:
            return
        if quantity is not None:
            yield from _check_totals(sample, lead_steps)
            yield from _check_scale(sample, forecast.unit, pairs.target.unit)
            yield from _check_aggregates(sample, issue_interval)
        if spec.time or spec.row_order:
            yield from _check_shift(sample, lead_steps)

    # A constant or an overflow gives NaN, which passes no comparison.
    with np.errstate(all="ignore"):
        for text, field in iter_findings():
            path = f"{spec.get_model_path(forecast.name)}.{field}"
            return Diagnostic(f"Model {forecast.name!r} {text}", "input_mismatch", path)
    return None


def _read_center(forecast: Forecast, rows: np.ndarray) -> np.ndarray:
    """Return the forecasts at `rows`: of quantiles the middle one, of members the mean of a few."""
    if forecast.read_members is None or forecast.model.kind == "value":
        return forecast.values[rows].astype(float)
    start, stop = 0, 8
    if levels := sorted(forecast.model.quantiles or []):
        central = np.flatnonzero(np.isclose(d := np.abs(np.array(levels) - 0.5), d.min()))
        start, stop = int(central[0]), int(central[-1]) + 1
    members = [member[rows] for member in islice(forecast.read_members(), start, stop)]
    return np.ma.masked_invalid(np.array(members, float)).mean(axis=0).filled(np.nan)


def _check_probabilities(sample: _Sample, kind: str) -> Iterator[Finding]:
    forecast, outcome = sample.forecast, sample.get_outcomes()
    base_rate = outcome.mean()
    if _is_correlated(1 - forecast, outcome) and _has_lower_error(
        1 - forecast, forecast, outcome, 0.75
    ):
        text = "seems to forecast the absence of the event: its complement fits far better."
        if kind == "alert":
            yield f"{text} Reverse its column, or check the event's operator.", "column"
        else:
            yield f"{text} Change complement, or check the event's operator.", "complement"
    is_fraction = kind == "percent" and forecast.max() <= 0.01
    if is_fraction and base_rate / 2 < 100 * forecast.mean() < 2 * base_rate:
        yield "is never above 1 percent, and fits as a fraction. Write kind: probability.", "kind"


def _check_temperature(sample: _Sample) -> Iterator[Finding]:
    forecast, outcome = _drop_missing(sample.forecast, sample.get_outcomes())
    if len(outcome) < _MIN_SAMPLE_SIZE:
        return
    for source, target in permutations(_TEMPERATURE_SCALES, 2):
        (factor, offset), (to_factor, to_offset) = map(
            _TEMPERATURE_SCALES.__getitem__, (source, target)
        )
        celsius = (forecast - offset) / factor
        converted = celsius * to_factor + to_offset
        if (
            _CELSIUS_RANGE[0] < celsius.min() < celsius.max() < _CELSIUS_RANGE[1]
            and abs(np.mean(converted - outcome)) < 5 * to_factor
            and _is_conversion(converted, forecast, outcome, 0.25)
        ):
            text = f"seems to be in {source}, and the outcomes in {target}."
            yield f"{text} Convert its column to the outcomes' units.", "column"


def _check_scale(sample: _Sample, unit: str, outcome_unit: str) -> Iterator[Finding]:
    forecast, outcome = _drop_missing(sample.forecast, sample.get_outcomes())
    if len(outcome) < _MIN_SAMPLE_SIZE:
        return
    ratio = np.abs(outcome).mean() / np.abs(forecast).mean()
    power, cause = 10 ** np.round(np.log10(ratio)), "seems to be in other units than the outcomes"
    factors = [power, -power] if _is_similar(power, ratio) else []
    if unit and outcome_unit and unit != outcome_unit:
        cause = f"declares the units {unit!r}, and the outcomes {outcome_unit!r}"
        factors += [ratio] * (not _is_similar(1, ratio))
    for factor in factors:
        if factor != 1 and _is_conversion(factor * forecast, forecast, outcome, 0.6):
            text = f"{cause}: times {factor:.3g}, it loses most of its error."
            yield f"{text} Convert its column to the outcomes' units.", "column"


def _check_totals(sample: _Sample, lead_steps: int) -> Iterator[Finding]:
    if not 1 < lead_steps <= _MAX_WINDOW_STEPS:
        return
    window = sample.get_window(1 - lead_steps, lead_steps)
    forecast, total = sample.forecast, window.sum(axis=0)
    if not _is_aggregate(forecast, total, window[-1], [window[-1]]):
        return
    # A model that is late and too high follows one earlier outcome more than the total.
    columns = _drop_missing(forecast, total, *window[:: 1 + lead_steps // 24])
    if np.corrcoef(columns)[0, 1:].argmax() == 0:
        text = "seems to be accumulated over leads: it fits the outcomes' total since issue time."
        yield f"{text} Give the differences between successive leads as its column.", "column"


def _check_aggregates(sample: _Sample, length: int) -> Iterator[Finding]:
    if not 2 < length <= _MAX_WINDOW_STEPS:
        return
    window, centered = (sample.get_window(start, length) for start in (0, -(length // 2)))
    for name, reduce in (
        ("mean", np.mean),
        ("total", np.sum),
        ("maximum", np.max),
        ("minimum", np.min),
    ):
        # Any window averages noise away, so it must also beat one around the valid time.
        rivals = [window[0], reduce(centered, axis=0)]
        if _is_aggregate(sample.forecast, reduce(window, axis=0), window[0], rivals):
            text = f"seems to forecast the {name} of the {length} rows from its time, not one row."
            yield f"{text} Aggregate the outcomes to its step, such as by date.", "time"


def _check_shift(sample: _Sample, lead_steps: int) -> Iterator[Finding]:
    for steps in sorted({1, max(lead_steps, 1)}, reverse=True):
        columns = sample.forecast, sample.get_outcomes(steps), sample.get_outcomes()
        # A few spikes at one hour of the day also raise the correlation with the next hour.
        if _has_lower_mae(*columns, 0.9) and _is_closer(*columns, 0.7):
            text = f"fits the outcome {steps} {'rows' if steps > 1 else 'row'} later far better."
            advice = "If a row's time is when the forecast was made, write at: issue"
            yield f"{text} {advice}; else check its horizon and times.", "at"


def _is_conversion(
    converted: np.ndarray, forecast: np.ndarray, outcome: np.ndarray, ratio: float
) -> bool:
    """Return whether `converted` cuts the squared error to `ratio`, as no shift would do better."""
    scale = np.abs(outcome).max()
    converted, forecast, outcome = converted / scale, forecast / scale, outcome / scale
    return (
        np.var(converted - outcome) <= 1.001 * np.var(forecast - outcome)
        and abs(np.mean(converted - outcome)) < 2 * outcome.std()
        and _is_correlated(converted, outcome)
        and _has_lower_error(converted, forecast, outcome, ratio)
    )


def _is_aggregate(
    forecast: np.ndarray, aggregate: np.ndarray, outcome: np.ndarray, rivals: list[np.ndarray]
) -> bool:
    """Return whether `forecast` fits `aggregate` far better than `outcome`, and any of `rivals`."""
    if not _has_lower_mae(forecast, aggregate, outcome, 0.8):
        return False
    # Ranks keep a few storms from deciding.
    forecast, aggregate, *rivals = map(_rank_values, _drop_missing(forecast, aggregate, *rivals))
    return all(_is_closer(forecast, aggregate, rival, 0.85) for rival in rivals)


def _is_similar(first: float, second: float) -> bool:
    return 1 / _MAX_SCALE_ERROR < first / second < _MAX_SCALE_ERROR


def _is_closer(forecast: np.ndarray, better: np.ndarray, worse: np.ndarray, ratio: float) -> bool:
    """Return whether `forecast` follows `better` more than `worse`, whatever its bias and scale."""
    columns = _drop_missing(better, worse, forecast)
    if len(columns[0]) < _MIN_SAMPLE_SIZE:
        return False
    better, worse, forecast = map(_standardize_values, columns)
    return _is_correlated(forecast, better) and _has_lower_error(better, worse, forecast, ratio)


def _has_lower_mae(
    forecast: np.ndarray, better: np.ndarray, worse: np.ndarray, ratio: float
) -> bool:
    """Return whether the MAE of `forecast` for `better` is below `ratio` times that for `worse`."""
    errors, other_errors = _drop_missing(np.abs(forecast - better), np.abs(forecast - worse))
    return errors.sum() < ratio * other_errors.sum()


def _is_correlated(first: np.ndarray, second: np.ndarray) -> bool:
    return _is_mean_positive(_standardize_values(first) * _standardize_values(second))


def _has_lower_error(
    better: np.ndarray, worse: np.ndarray, truth: np.ndarray, ratio: float
) -> bool:
    """Return whether the squared error of `better` is below `ratio` times that of `worse`."""
    errors, other_errors = _drop_missing((better - truth) ** 2, (worse - truth) ** 2)
    return errors.sum() < ratio * other_errors.sum() and _is_mean_positive(other_errors - errors)


def _is_mean_positive(values: np.ndarray) -> bool:
    """Return whether the mean is significantly positive, by a t-test on consecutive blocks."""
    if len(values) < _MIN_SAMPLE_SIZE:
        return False
    means = np.array([block.mean() for block in np.array_split(values, _BLOCK_COUNT)])
    # A signed root keeps one large series or storm from dominating the variance.
    means = np.sign(means) * np.sqrt(np.abs(means))
    return bool(means.mean() > _MIN_T_STATISTIC * means.std(ddof=1) / np.sqrt(_BLOCK_COUNT))


def _rank_values(values: np.ndarray) -> np.ndarray:
    """Return twice the ranks of `values`, with the mean rank for ties."""
    ordered = np.sort(values)
    return ordered.searchsorted(values) + ordered.searchsorted(values, side="right")


def _standardize_values(values: np.ndarray) -> np.ndarray:
    values = values / np.abs(values).max()
    return (values - values.mean()) / values.std()


def _drop_missing(*columns: np.ndarray) -> list[np.ndarray]:
    is_complete = np.isfinite(columns).all(axis=0)
    return [column[is_complete] for column in columns]
