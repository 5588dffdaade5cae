"""Renders the HTML report: one file, with no script and no external request."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fanobound.errors import format_list
from fanobound.report import answers, charts, episode_chart, group_charts, highlights, summary, text
from fanobound.report.trace_chart import plot_trace
from fanobound.report.units import Units
from fanobound.spec.result import AuditResultData, HorizonResult

MAX_DETAILED_HORIZONS = 12
MAX_CHARTED_EVENTS = 6
MAX_ROWS = 200
"""The row limit of each table. The JSON result and the tidy table are complete."""

_SCORE_TITLES = {
    "false_alarm_ratio": "False-alarm ratio",
    "false_alarm_rate": "False-alarm rate",
    "brier": "Brier score",
    "log_score": "Log score, bits",
    "peirce": "Peirce skill",
    "roc_auc": "ROC area",
    "pr_auc": "Precision-recall area",
    "pinball": "Pinball loss",
    "fair_crps": "Fair CRPS",
}
_ACRONYMS = ("csi", "ets", "hss", "sedi", "mae", "rmse", "wape", "mase", "wis", "crps")


@dataclass(frozen=True)
class StoredAuditInfo:
    """The metadata of an audit that a service stores."""

    id: str
    project: str
    created_at: datetime
    root: str
    """The base URL of the service, with a trailing slash."""
    navigation: str = ""
    """HTML for the top of the page, where it is shown within the service."""


def render_report(
    result: AuditResultData,
    title: str = "Forecast audit",
    stored: StoredAuditInfo | None = None,
    *,
    made_at: datetime | None = None,
) -> str:
    """Return the report as a self-contained HTML page, with the timestamp `made_at`."""
    events: dict[str | None, list[HorizonResult]] = {h.event: [] for h in result.horizons}
    for horizon in summary.sort_by_lead(result):
        events[horizon.event].append(horizon)
    horizons = [horizon for event_horizons in events.values() for horizon in event_horizons]
    template = get_template_environment().get_template("report.html")
    return template.render(
        title=title,
        stored=stored,
        made_at=stored.created_at if stored else made_at and made_at.astimezone(UTC),
        result=result,
        units=Units.from_result(result),
        horizons=horizons,
        charted=dict(list(events.items())[:MAX_CHARTED_EVENTS]),
        event_count=len(events),
        detailed=summary.select_evenly(horizons, MAX_DETAILED_HORIZONS),
        leader=highlights.find_leading_model(horizons),
        styles=charts.assign_model_styles(result),
        dropped_causes=list(sum((Counter(h.dropped) for h in horizons), Counter())),
        max_rows=MAX_ROWS,
    )


@cache
def get_template_environment() -> Environment:
    """Return the Jinja environment of the report, which the service's pages extend.

    Filters and globals have explicit names, so that templates do not depend on Python names.
    """
    jinja = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            text.escape_control_characters(value) if type(value) is str else value
        ),
    )
    jinja.filters |= {
        "words": text.format_identifier,
        "listed": format_list,
        "share": text.format_normalized,
        "score": text.format_score,
        "percentage_interval": text.format_percentage_interval,
        "score_interval": text.format_score_interval,
        "group_name": text.format_group_name,
        "percentage": text.format_percentage,
        "horizon_name": text.format_horizon_name,
        "moment": "{:%Y-%m-%d %H:%M} UTC".format,
        "name": _insert_word_breaks,
        "count": "{:,}".format,
    }
    jinja.globals |= {
        "answers": {"three_answers": answers.build_answers},
        "summary": {
            "alarms": highlights.describe_alarms,
            "below_minimum": highlights.list_models_below_minimum,
            "blend": highlights.describe_blend,
            "degradation": highlights.describe_degradation,
            "explanation": summary.describe_model_result,
            "information": summary.describe_information,
            "by_model": summary.group_by_model,
            "findings": summary.list_findings,
            "headline": summary.build_headline,
            "hidden_state": summary.describe_hidden_state,
            "recommended": summary.list_recommended_advice,
            "spread": summary.select_evenly,
            "units": summary.describe_units,
            "warning": summary.describe_warning,
            "worst_group": highlights.describe_worst_group,
        },
        "build_decomposition_bars": charts.build_decomposition_bars,
        "build_grids": group_charts.build_grids,
        "build_strips": episode_chart.build_strips,
        "compute_y_max": charts.compute_y_max,
        "get_score_titles": _get_score_titles,
        "get_time_part": group_charts.get_time_part,
        "plot_economic_value": charts.plot_economic_value,
        "plot_horizon_errors": charts.plot_horizon_errors,
        "plot_reliability": charts.plot_reliability,
        "plot_time_groups": group_charts.plot_time_groups,
        "plot_trace": plot_trace,
        "sort_by_time": group_charts.sort_by_time,
    }
    return jinja


def _insert_word_breaks(name: str) -> Markup:
    """Return `name` with `<wbr>` after its separators, so that it does not wrap inside a word."""
    return Markup("<wbr>").join(
        re.split(r"(?<=[_./])(?=[^\W\d_]|\d+_)", text.escape_control_characters(name))
    )


def _get_score_titles(horizon: HorizonResult) -> dict[str, str]:
    """Return the title of each score that any model or baseline has, by score name."""
    names = [name for card in (*horizon.models, *horizon.baselines) for name in card.scores]
    titles = {
        name: re.sub(r"^coverage_(.*)", r"coverage of the \1% interval", name) for name in names
    }
    known = _SCORE_TITLES | {name: name.upper() for name in _ACRONYMS}
    return {
        name: known.get(name, text.format_identifier(titles[name]).capitalize()) for name in names
    }
