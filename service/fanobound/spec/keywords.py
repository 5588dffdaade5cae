"""A request's fields as keyword arguments, so that an editor can complete and check them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from fanobound.spec.event import Event
from fanobound.spec.fields import Period, PooledLeads
from fanobound.spec.gate import Gate
from fanobound.spec.leads import Lead
from fanobound.spec.model import ForecastSpec
from fanobound.spec.target import Target

RawFields = Mapping[str, Any]
Codes = Sequence[float | str]


class AuditFields(TypedDict, total=False):
    """The fields of `AuditSpec`, which documents them."""

    time: str | Sequence[str] | None
    time_unit: Literal["s", "ms"] | None
    time_zone: str | None
    lead_column: str | None
    lead_unit: str | None
    series: str | Sequence[str] | None
    row_order: bool
    missing: Codes | Mapping[str, Codes] | None
    where: RawFields
    as_of: str | None
    period: Period | RawFields | None
    event: Event | RawFields | Sequence[Event | RawFields]
    target: Target | Mapping[str, Any]
    observables: Sequence[str] | None
    history: Sequence[Lead] | None
    known_ahead: Sequence[str]
    delay: Lead | Mapping[str, Lead] | None
    guidance: Sequence[ForecastSpec | RawFields]
    full_state: Sequence[str] | None
    candidates: Sequence[str]
    advice: bool
    horizons: Sequence[Lead | PooledLeads | RawFields] | None
    loss: Literal["cost", "brier", "absolute", "squared", "pinball", "crps"] | None
    miss_cost: float
    estimator: Literal["auto", "histogram"]
    precision: float | Mapping[str, float] | None
    models: Sequence[ForecastSpec | RawFields]
    group_by: Sequence[str]
    save_challenger: bool
    confidence: float
    tolerance: float
    seed: int
    tags: Mapping[str, str]
    gate: Gate | RawFields | None
