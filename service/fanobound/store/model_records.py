"""Per-model summaries of an audit's result. Imports no database: child processes build them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from fanobound.resources import ListedModel, ModelAtHorizon

_HORIZONS_ADAPTER = TypeAdapter(list[ModelAtHorizon])


@dataclass(frozen=True)
class ModelRecord:
    """One model's verdict counts and history entry."""

    summary: ListedModel
    horizons: str
    """A list of `ModelAtHorizon`, as JSON."""


def build_model_records(entries: Iterable[dict[str, Any]]) -> list[ModelRecord]:
    """Return one record for each model in `entries`, the `horizons` of an audit's result."""
    rows_by_model: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for entry in entries:
        shared = {"horizon": entry["horizon"], "event": entry["event"]}
        shared |= {k: entry["observed"][k] for k in ("minimum_error", "still_learning", "warning")}
        for model in entry["models"]:
            rows_by_model[model["name"]].append(model | shared)
    return [
        ModelRecord(
            ListedModel(name=name, verdicts=Counter(row["verdict"] for row in horizons)),
            _HORIZONS_ADAPTER.dump_json(_HORIZONS_ADAPTER.validate_python(horizons)).decode(),
        )
        for name, horizons in rows_by_model.items()
    ]
