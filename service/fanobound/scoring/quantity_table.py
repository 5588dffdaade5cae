"""All forecasts of a quantity at one horizon, as arrays with one row for each scored pair."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fanobound.alignment.evaluation_set import EvaluationSet
from fanobound.alignment.forecasts import Forecast
from fanobound.errors import InputError
from fanobound.predictive import Ensemble, PredictiveDistribution, Quantiles
from fanobound.quantity_losses import QuantityLoss, build_quantity_loss
from fanobound.spec.request import AuditSpec
from fanobound.spec.result import Reference


@dataclass(frozen=True)
class ChallengerForecasts:
    """A challenger's out-of-fold forecasts. The first axis of each array is the pair."""

    action: np.ndarray
    subsample_losses: np.ndarray
    """Its losses after training on a quarter of the rows."""
    log_density: np.ndarray
    """At the outcome, in nats. NaN where the quantity has no density."""

    def map_arrays(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return these forecasts with `function` applied to each array."""
        return type(self)(*map(function, vars(self).values()))


@dataclass(frozen=True)
class QuantityTable:
    """The outcomes and forecasts of the pairs of `evaluation`, lead after lead."""

    evaluation: EvaluationSet
    loss: QuantityLoss
    outcome: np.ndarray
    weight: np.ndarray
    """The factor of each pair's loss: 1, unless the target is scaled."""
    naive_scale: np.ndarray
    members: list[np.ndarray]
    """Each model's values, members or quantiles: shape (pairs, columns)."""
    references: dict[Reference, list[np.ndarray]]
    """The actions of each variant of each naive forecast."""
    challengers: list[ChallengerForecasts]
    """That of the observables and, if the request names one, of the full state."""

    def select_pairs(self, subset: EvaluationSet) -> "QuantityTable":
        """Return the table of `subset`, whose pairs are among this table's."""
        if subset is self.evaluation:
            return self
        wholes = self.evaluation.subsets
        starts = np.cumsum([0, *map(len, wholes)])
        leads = zip(starts, wholes, subset.subsets, strict=False)
        index = np.concatenate(
            [start + whole.count_rows_before(part.rows) for start, whole, part in leads]
        )
        return QuantityTable(
            subset,
            self.loss,
            self.outcome[index],
            self.weight[index],
            self.naive_scale[index],
            [members[index] for members in self.members],
            {name: [x[index] for x in variants] for name, variants in self.references.items()},
            [forecasts.map_arrays(lambda x: x[index]) for forecasts in self.challengers],
        )

    def get_distribution(self, model_index: int) -> PredictiveDistribution:
        """Return the forecasts of the model at `model_index`."""
        model, members = self.evaluation.forecasts[model_index].model, self.members[model_index]
        return (
            Quantiles(np.array(sorted(model.quantiles)), members)
            if model.quantiles
            else Ensemble(members)
        )

    def sum_by_block(self, losses: np.ndarray) -> np.ndarray:
        """Return the weighted sum of `losses`, one for each pair, in each block."""
        evaluation = self.evaluation
        return np.bincount(evaluation.block_indices, self.weight * losses, len(evaluation.blocks))

    def sum_losses(self, action: np.ndarray) -> np.ndarray:
        """Return the weighted loss of `action` in each block."""
        return self.sum_by_block(self.loss.compute_losses(action, self.outcome))


def gather_members(evaluation: EvaluationSet, model_index: int) -> np.ndarray:
    """Return a model's columns for each pair, sorted within each row if they are members."""
    parts = []
    for pairs, subset in evaluation:
        forecast = pairs.forecasts[model_index]
        columns = forecast.read_members() if forecast.read_members else [forecast.values]
        parts.append(np.column_stack([subset.take_values(column) for column in columns]))
    if len({part.shape[1] for part in parts}) > 1:
        message = f"Model {forecast.name!r} has other columns at some of the pooled leads."
        raise InputError(message, "kind_mismatch", "horizons")
    members = np.concatenate(parts)
    return np.sort(members) if forecast.model.kind == "ensemble" else members


def choose_quantity_loss(forecasts: list[Forecast], spec: AuditSpec) -> QuantityLoss:
    """Return the request's loss. `pinball` takes the levels that all `forecasts` share."""
    levels = {f.name: set(f.model.quantiles) for f in forecasts if f.model.quantiles}
    common = set.intersection(*levels.values()) if levels else set()
    for name, model_levels in levels.items():
        if spec.loss_name == "absolute" and not min(model_levels) <= 0.5 <= max(model_levels):
            message = (
                f"The quantiles of model {name!r} give no median, which loss 'absolute' needs."
            )
            raise InputError(message, "kind_mismatch", f"{spec.get_model_path(name)}.quantiles")
    if spec.loss_name == "pinball" and levels and not common:
        message = "The models share no quantile level, so their pinball losses cannot be compared."
        raise InputError(message, "kind_mismatch", "models")
    return build_quantity_loss(spec.loss_name, sorted(common))
