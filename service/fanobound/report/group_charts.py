"""Builds charts of groups: heatmaps sorted worst first, or plots along a calendar axis."""

import calendar
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fanobound.report.charts import assign_model_styles, plot_errors
from fanobound.report.plot import Plot
from fanobound.report.summary import group_by_model, select_evenly
from fanobound.schema import ErrorRate
from fanobound.spec.result import AuditResultData, HorizonResult, ModelResult

MAX_COLUMNS = 12
MAX_CELLS = 2400
"""The total for all heatmaps of one event, which keeps a report small enough to email."""
MAX_TIME_CHARTS = 4

_TIME_PARTS = ("hour", "week", "month", "season", "year", "year_month")
_MONTHS = [name.lower() for name in calendar.month_abbr]
_SEASONS = ["djf", "mam", "jja", "son"]


class Cell(NamedTuple):
    """One group at one horizon. If `model` is None, it shows the minimum error."""

    group: HorizonResult
    model: ModelResult | None

    @property
    def error(self) -> ErrorRate:
        return self.model.error if self.model else self.group.observed.minimum_error

    @property
    def is_reliable(self) -> bool:
        doubt = self.model.doubt if self.model else self.group.observed.warning
        return not doubt and self.error.normalized_low is not None

    @property
    def is_improvable(self) -> bool:
        return bool(self.model and self.model.verdict == "improvable")

    @property
    def severity(self) -> tuple[bool, bool, float]:
        """The sort key. Reliable cells rank higher, so a small group is not worst by chance."""
        return self.is_improvable, self.is_reliable, self.error.normalized or 0


class Grid(NamedTuple):
    """A heatmap of one model's errors, by group and horizon."""

    model: str | None
    """None for the minimum error, in an audit without models."""
    horizons: list[HorizonResult]
    rows: dict[tuple[str, ...], list[Cell | None]]
    """By the group's values, worst first."""
    group_count: int
    """Includes the groups that `rows` omits."""


def get_time_part(horizons: Sequence[HorizonResult]) -> str | None:
    """Return the time part, such as `month`, if it is the only grouping key, or else None."""
    names = next((list(group.group or {}) for h in horizons for group in h.groups), [])
    part = names[0].removeprefix("time.").lower() if len(names) == 1 else None
    return part if part in _TIME_PARTS else None


def sort_by_time(groups: Sequence[HorizonResult]) -> list[HorizonResult]:
    """Return `groups` in chronological order of their numbers, month names or season names."""

    def get_sort_key(group: HorizonResult) -> list[int]:
        text = _get_group_values(group)[0].lower()
        name_indices = [names.index(text[:3]) for names in (_MONTHS, _SEASONS) if text[:3] in names]
        return [int(digits) for digits in re.findall(r"\d{1,18}", text)] + name_indices

    return sorted(groups, key=get_sort_key)


def plot_time_groups(
    result: AuditResultData, horizons: Sequence[HorizonResult], part: str
) -> list[tuple[HorizonResult, Plot]]:
    """Return up to `MAX_TIME_CHARTS` horizons, each with its errors plotted by time `part`."""

    def format_label(value: str) -> str:
        is_month = part == "month" and value in map(str, range(1, 13))
        return calendar.month_abbr[int(value)] if is_month else value[:20]

    styles = assign_model_styles(result)
    title, plots = part.removeprefix("year_").capitalize(), []
    for horizon in select_evenly([h for h in horizons if h.groups], MAX_TIME_CHARTS):
        groups = sort_by_time(horizon.groups)
        labels = [format_label(_get_group_values(group)[0]) for group in groups]
        plots.append((horizon, plot_errors(groups, labels, title, styles, result)))
    return plots


def build_grids(horizons: Sequence[HorizonResult], best_model: str | None) -> list[Grid]:
    """Return a heatmap for each model of one event, `best_model` first."""
    models = sorted(group_by_model(horizons).items(), key=lambda item: item[0] != best_model)
    if not models:
        return [_build_grid(None, horizons, MAX_CELLS)]
    max_cells = MAX_CELLS // len(models)
    return [_build_grid(name, [h for h, _ in rows], max_cells) for name, rows in models]


def _build_grid(name: str | None, columns: Sequence[HorizonResult], max_cells: int) -> Grid:
    cells: defaultdict[tuple[str, ...], dict[int, Cell]] = defaultdict(dict)
    for index, horizon in enumerate(columns):
        for group in horizon.groups:
            if (model := group.model(name)) or name is None:
                cells[_get_group_values(group)][index] = Cell(group, model)

    worst_columns = {g: max(row, key=lambda i: row[i].severity) for g, row in cells.items()}
    ranked = sorted(cells, key=lambda g: cells[g][worst_columns[g]].severity, reverse=True)
    # When subsampling horizons, keep the worst horizon of each of the three worst groups.
    worst = {worst_columns[group] for group in ranked[:3]}
    others = [index for index in range(len(columns)) if index not in worst]
    indices = sorted([*worst, *select_evenly(others, MAX_COLUMNS - len(worst))])
    rows = {
        group: [cells[group].get(index) for index in indices]
        for group in ranked[: max_cells // len(indices)]
    }
    return Grid(name, [columns[index] for index in indices], rows, len(ranked))


def _get_group_values(group: HorizonResult) -> tuple[str, ...]:
    return tuple((group.group or {}).values())
