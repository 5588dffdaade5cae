"""Inference of the columns that identify a row: its time, series, lead and outcome."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fanobound.drafting.columns import ColumnSet, Placeholder, match_name
from fanobound.drafting.kinds import FORECAST
from fanobound.drafting.times import build_time_spec, infer_time, infer_unix_unit, is_dated
from fanobound.errors import InputError
from fanobound.spec.fields import as_list
from fanobound.tables.values import read_label_column
from fanobound.timeline.row_keys import group_rows, read_timeline

_ISSUE_TIME = r"cutoff|(issue|init|reference|origin|run|ref).*|forecast.?(date|ref.*|time)"
_NUMERIC_ISSUE_TIME = "cutoff|init|issued|(init|issue|(forecast.?)?reference).?(time|date)"
_LEAD = r"(forecast.?)?(horizon|lead.?(time)?)([_ (]+[a-z]+\)?)?|forecast.?(hour|period)|fhr"
_UNITS = {"h": "h|hrs?|hours?", "d": "d|days?", "min": "min.*", "w": "weeks?", "mo": "months?"}
_SERIES = (
    "unique_id|item_id||(series|station|location|site|asset|gauge|trajectory)(.?(id|code|no))?"
)
_LOCATION = r"(.*[_ ])?id|unit|lat(itude)?|lon(gitude)?"
_TARGET = "target|variable|parameter|element|metric"
_OUTCOME = (
    r"y|y.?true|obs(erved|ervations?)?([\W_].*)?|oracle_value|(ground.?)?truth|actuals?|measured"
    "||event|outcome|label|target|failure"
)
_COUNTER = r"no|index|row|unnamed.*|__index_level_\d+__"

_AT = Placeholder(
    "at is issue if a row's time is when the forecast was made, or valid if it is the time that "
    "the forecast is about. A wrong choice gives a wrong audit.",
    ["issue", "valid"],
)


@dataclass
class Layout:
    """The inferred layout of a table."""

    event: str | None = None
    """The column of outcomes."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The request's fields on time and series."""
    where: dict[str, Any] = field(default_factory=dict)
    timing: dict[str, Any] = field(default_factory=dict)
    """The lead fields common to all models. If they give no lead, each model needs a horizon."""
    long: dict[str, str] = field(default_factory=dict)
    """The columns that name each row's `model`, `member`, `level` or `type` of forecast."""
    dated: bool = False
    """Whether the times are timestamps."""
    is_verif: bool = False
    """Whether the table is in the format of the Verif package."""

    @property
    def has_leads(self) -> bool:
        """Whether each row has an issue time or a lead."""
        return "issue_time" in self.timing or "horizon_column" in self.timing

    @property
    def needs_horizon(self) -> bool:
        """Whether the rows have times but no lead."""
        return set(self.timing) == {"at"}


def infer_layout(columns: ColumnSet, event: str | None) -> Layout:
    """Return the layout of the table, and claim its columns. `event` names the outcomes."""
    table, layout = columns.table, Layout()
    names = set(table.schema.names)
    layout.is_verif = "obs" in names and bool(names & {"leadtime", "offset"})
    columns.unclaimed = [n for n in columns.unclaimed if n != event and not match_name(_COUNTER, n)]
    lead = columns.claim_column(_LEAD + "|offset" * layout.is_verif)
    lead = lead or columns.claim_column("step|.*timedelta", columns.is_temporal)
    issue_time = columns.claim_column(_ISSUE_TIME, partial(is_dated, table))
    issue_time = issue_time or columns.claim_column(_NUMERIC_ISSUE_TIME)
    as_of = columns.claim_column("as_of")
    time, has_runs = infer_time(columns), False
    if issue_time and not time:
        time, issue_time, has_runs = [issue_time], None, True
    if time:
        layout.fields["time"] = time if time[1:] else time[0]
        layout.dated = bool(time[1:]) or is_dated(table, time[0])
        if not layout.dated and (unit := infer_unix_unit(columns, time[0])):
            layout.fields["time_unit"], layout.dated = unit, True
        layout.timing = {"issue_time": issue_time} if issue_time else {"at": _AT}

    layout.event = event or columns.claim_column(_OUTCOME, lambda n: not columns.is_nominal(n))
    layout.long, layout.where = _claim_long_columns(columns), _infer_where(columns)
    if as_of and time and not layout.long:
        layout.fields["as_of"] = as_of
    elif as_of:
        layout.where[as_of] = _choose_level(columns, as_of)
    keys = [*time, *filter(None, (lead, issue_time, as_of)), *layout.long.values(), *layout.where]
    if series := _infer_series(columns, keys if time else []):
        layout.fields["series"] = series if series[1:] else series[0]
    if lead and not issue_time:
        _infer_lead_fields(columns, layout, lead, has_runs)
    return layout


def claim_constants(columns: ColumnSet, layout: Layout) -> list[str]:
    """Claim and return the numeric columns that are constant within each series.

    They describe the series, as an elevation or a flood level does, and not a time.
    """
    if not (series := as_list(layout.fields.get("series"))) or "time" not in layout.fields:
        return []
    index, first = group_rows(columns.table, series)

    def is_constant(name: str) -> bool:
        values = columns.read_values(name)
        return np.array_equal(values, values[first][index], equal_nan=True)

    numbers = filter(columns.is_number, columns.unclaimed if len(first) < len(index) else [])
    constants = [name for name in numbers if not match_name(FORECAST, name) and is_constant(name)]
    columns.unclaimed = [name for name in columns.unclaimed if name not in constants]
    return constants


def _claim_long_columns(columns: ColumnSet) -> dict[str, str]:
    by_role = {
        "model": columns.claim_column("model(.?(id|name))?|method|team", columns.is_nominal),
        "member": columns.claim_column("(ens(emble)?.?)?(member|number)|reali[sz]ation|sample"),
        "level": columns.claim_column("output_type_id|quantile(.?level)?"),
    }
    by_role["type"] = by_role["level"] and columns.claim_column("(output_)?type")
    return {role: name for role, name in by_role.items() if name}


def _infer_where(columns: ColumnSet) -> dict[str, Any]:
    """Return the row filter: a hub's table has several targets."""
    where = {}
    while name := columns.claim_column(_TARGET, columns.is_nominal):
        where[name] = _choose_level(columns, name)
    return where


def _choose_level(columns: ColumnSet, name: str) -> str | Placeholder:
    levels = columns.read_levels(name)
    question = f"The table holds several values of {name!r}. Which is to be audited?"
    return levels[0] if len(levels) == 1 else Placeholder(question, levels[-20:])


def _infer_series(columns: ColumnSet, keys: list[str]) -> list[str]:
    """Return the column named as a series, and any others needed to make `keys` unique."""
    table = columns.table
    series = list(filter(None, [columns.claim_column(_SERIES)]))

    def count_keys(*extra_keys: str) -> int:
        return len(group_rows(table, [*keys, *series, *extra_keys])[1])

    key_count = count_keys() if keys else table.row_count
    names = (n for n in columns.unclaimed if columns.is_nominal(n) or match_name(_LOCATION, n))
    candidates = list(names)[:10]
    # A few repeated rows are no evidence of another series.
    while key_count < 0.9 * table.row_count and candidates and len(series) < 5:
        best = max(candidates, key=count_keys)
        if count_keys(best) < 1.5 * key_count:
            break
        candidates.remove(best)
        columns.unclaimed.remove(best)
        series.append(best)
        key_count = count_keys()
    return series


def _infer_lead_fields(columns: ColumnSet, layout: Layout, lead: str, has_runs: bool) -> None:
    """Update `layout` for the column `lead`, inferring `at` from the rows that share an outcome.

    `has_runs` means that the time column is known to hold issue times.
    """
    units: list[Any] = [None]
    if layout.dated and columns.is_number(lead):
        named_units = [u for u, word in _UNITS.items() if match_name(rf".*[\W_]({word})\W?", lead)]
        units = ["h"] if layout.is_verif else named_units or list(_UNITS)
    unit = Placeholder(f"What is the unit of {lead!r}?", units) if units[1:] else units[0]
    at: Any = _AT
    agrees = partial(_check_outcomes_agree, columns, layout)
    by_valid, by_issue = agrees(), {u: agrees(lead_column=lead, lead_unit=u) for u in units}
    if by_valid and not has_runs and not any(by_issue.values()):
        at = "valid"
    elif layout.is_verif or (any(by_issue.values()) and not by_valid):
        at, has_runs = "issue", True
        consistent = [u for u in units if by_issue[u]]
        unit = consistent[0] if len(consistent) == 1 else unit
    elif (by_valid is False and None in by_issue.values()) or (has_runs and not layout.event):
        at, has_runs = "issue", True
    elif by_valid is False or "time" not in layout.fields:
        # The times do not pair the rows, as when they have unmarked discontinuities.
        layout.fields, layout.timing = {"group_by": [lead]}, {}
        return
    layout.timing = {"horizon_column": lead, **({"horizon_unit": unit} if unit else {}), "at": at}
    if has_runs:
        layout.fields |= {"lead_column": lead, **({"lead_unit": unit} if unit else {})}


def _check_outcomes_agree(columns: ColumnSet, layout: Layout, **fields: Any) -> bool | None:
    """Return whether rows with one time and series have one outcome; None if there are none."""
    is_unresolved = any(isinstance(value, Placeholder) for value in layout.where.values())
    if is_unresolved or "as_of" in layout.fields or not layout.event or "time" not in layout.fields:
        return None
    table, event = columns.table, layout.event
    try:
        is_number = columns.is_number(event)
        outcomes = (
            columns.read_values(event) if is_number else read_label_column(table, event, None)
        )
        timeline = read_timeline(table, build_time_spec(layout.fields | fields))
        timeline.align_column(outcomes, event)
    except InputError:
        return False
    return True if timeline.dropped["repeated"] else None
