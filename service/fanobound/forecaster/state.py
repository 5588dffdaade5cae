"""Everything that a saved challenger has learned."""

from dataclasses import dataclass

from fanobound.forecaster.events import EventModel
from fanobound.forecaster.inputs import InputSchema
from fanobound.forecaster.sequences import SavedSequenceModel
from fanobound.spec.leads import Duration, Lead


@dataclass(frozen=True)
class LeadModel:
    """The models of one event or target at one lead. A pooled horizon has one for each lead."""

    horizon: Lead
    lead: Duration
    sequence_index: int | None
    """Into `FittedState.sequence_models`."""
    lead_index: int
    """Into the leads of that sequence model."""
    event_model: EventModel | None = None
    """None for a target."""


@dataclass(frozen=True)
class FittedState:
    """Nested dataclasses of arrays and scalars."""

    schema: InputSchema
    sequence_models: list[SavedSequenceModel]
    lead_models: list[LeadModel]
