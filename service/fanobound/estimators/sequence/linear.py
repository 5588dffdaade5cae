"""The linear stage of the sequence model, which also prepares the network's inputs."""

from typing import NamedTuple, Self

import numpy as np

from fanobound.estimators.sequence.data import SequenceData, SequenceTask
from fanobound.estimators.sequence.features import History, HistoryEncoder, Standardizer
from fanobound.estimators.sequence.ridge import fit_ridge
from fanobound.estimators.sequence.transforms import ColumnTransform

_f = np.float32
_MAX_ROWS = 50_000
"""The network corrects the regression, so the regression need not see every row."""
_CHUNK_ROWS = 2048
_MAX_CONTRIBUTIONS = 12
_AVERAGE_SCALE, _CONTRIBUTION_SCALE = 0.2, 0.3
"""With weight decay, a small input is used only on evidence. At full scale the network told the
time from the slow averages, and memorized its rows."""
_MAX_INPUT = 6
"""In standard deviations. Only the linear forecast extrapolates further."""


class LinearForecasts(NamedTuple):
    """For some rows. Leads share one pass of the decoder unless they have inputs of their own."""

    lead_inputs: np.ndarray
    """The decoder's further inputs: shape (passes, rows, inputs)."""
    locations: np.ndarray
    """The linear forecast of the transformed quantity: shape (leads, rows)."""
    scales: np.ndarray
    """Its typical error, in the same shape."""


class LinearModel(NamedTuple):
    """A ridge regression for each lead, of the quantity's change if it is an observable."""

    task: SequenceTask
    transform: ColumnTransform
    encoder: HistoryEncoder
    guidance_transforms: np.ndarray
    lag_count: int
    scaler: Standardizer
    lead_scaler: Standardizer = Standardizer()
    coefficients: np.ndarray = np.empty(0)
    """Of the lags, features, indicators and lead features: shape (leads, variables)."""
    residual_scales: np.ndarray = np.empty(0)
    projection_scaler: Standardizer = Standardizer()

    @classmethod
    def fit(
        cls, data: SequenceData, task: SequenceTask, is_validation: np.ndarray
    ) -> tuple[Self, History]:
        """Return the model of the training rows `data`, and their history."""
        transform = ColumnTransform.fit(data.quantity)
        encoder = HistoryEncoder.fit(data, transform.transform_values(data.quantity))
        if task.quantity_column >= 0:
            transform = ColumnTransform(*encoder.transforms[task.quantity_column])
        guidance = np.array(
            [ColumnTransform.fit(np.ravel(c)) for c in data.guidance.swapaxes(0, 1)]
        )
        history = encoder.encode_rows(data)
        lag_count = encoder.count_lags(len(data)) * data.has_memory
        model = cls(
            task, transform, encoder, guidance, lag_count, Standardizer.fit(history.features)
        )

        rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_MAX_ROWS])
        extras = [
            model._compute_lead_features(data, history, i, rows) for i in range(len(task.leads))
        ]
        lead_scaler = Standardizer.fit(np.hstack(extras))
        extras = [lead_scaler.scale_features(extra) for extra in extras]
        level, scale = history.get_reference(task.quantity_column, rows)
        outcomes = data.compute_targets(task, rows)
        targets = ((transform.transform_values(outcomes) - level) / scale).astype(_f)
        shared = model._compute_shared_features(history, rows)
        lag_total = lag_count * len(history.values)
        # The large residuals of a label, or of a quantity that is mostly zero, are its signal.
        options = data.row_weights[rows], is_validation[rows], bool(np.isinf(transform.minimum))
        coefficients = np.array(list(fit_ridge(shared, lag_total, extras, targets, *options)))
        model = model._replace(lead_scaler=lead_scaler, coefficients=coefficients)

        projections = model._build_projection(history) @ shared
        forecasts = model._add_lead_terms(projections, extras)
        return model._replace(
            residual_scales=compute_scales(targets - forecasts),
            projection_scaler=Standardizer.fit(
                np.vstack([forecasts, projections[len(forecasts) :]])
            ),
        ), history

    def compute_inputs(self, history: History, rows: np.ndarray) -> np.ndarray:
        """Return the recurrent layer's inputs: shape (rows, inputs)."""
        features = self.scaler.scale_features(history.features[:, rows])
        is_average = (np.diff(history.channels, prepend=-1) == 0) & (history.channels >= 0)
        features[is_average] *= _AVERAGE_SCALE
        return (
            np.vstack([history.indicators[:, rows], features])
            .clip(-_MAX_INPUT, _MAX_INPUT)
            .T.copy()
        )

    def forecast_rows(
        self, data: SequenceData, history: History, rows: np.ndarray
    ) -> LinearForecasts:
        """Return the linear forecasts issued at `rows`."""
        leads, projection = self.task.leads, self._build_projection(history)
        chunks = np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS))
        projections = np.hstack(
            [projection @ self._compute_shared_features(history, c) for c in chunks]
        )
        extras = [
            self.lead_scaler.scale_features(self._compute_lead_features(data, history, index, rows))
            for index in range(len(leads))
        ]
        projections[: len(leads)] = forecasts = self._add_lead_terms(projections, extras)
        projections = self.projection_scaler.scale_features(projections)
        projections[len(leads) :] *= _CONTRIBUTION_SCALE
        passes = [projections]
        if len(extras[0]):
            angles = np.pi * np.linspace(0, 1, len(leads)) ** 0.5
            codes = np.cos(np.outer(angles, np.arange(1, min(len(leads), 6))), dtype=_f)
            passes = [
                np.vstack(
                    [extra, own, projections[len(leads) :], code[:, None].repeat(len(rows), 1)]
                )
                for extra, own, code in zip(extras, projections, codes, strict=False)
            ]
        level, scale = history.get_reference(self.task.quantity_column, rows)
        return LinearForecasts(
            np.array([block.T for block in passes], order="C").clip(-_MAX_INPUT, _MAX_INPUT),
            level + scale * forecasts,
            scale * self.residual_scales[:, None],
        )

    def _compute_shared_features(self, history: History, rows: np.ndarray) -> np.ndarray:
        features = self.scaler.scale_features(history.features[:, rows])
        return np.vstack(
            [history.compute_lags(self.lag_count, rows), features, history.indicators[:, rows]]
        )

    def _build_projection(self, history: History) -> np.ndarray:
        """Return the matrix from the shared features to each lead's forecast, and to the part of
        the last one that each channel contributes. Those parts show the network distant lags."""
        count = len(history.values)
        channels = np.append(np.repeat(np.arange(count), self.lag_count), history.channels)
        channels = np.pad(channels, (0, len(history.indicators)), constant_values=-1)
        shared = self.coefficients[:, : len(channels)]
        is_own = channels == np.arange(count if 1 < count <= _MAX_CONTRIBUTIONS else 0)[:, None]
        return np.vstack([shared, shared[-1] * is_own])

    def _add_lead_terms(self, projections: np.ndarray, extras: list[np.ndarray]) -> np.ndarray:
        own = self.coefficients[:, self.coefficients.shape[1] - len(extras[0]) :]
        return projections[: len(own)] + [c @ extra for c, extra in zip(own, extras, strict=True)]

    def _compute_lead_features(
        self, data: SequenceData, history: History, index: int, rows: np.ndarray
    ) -> np.ndarray:
        """Return what is known at `rows` about the valid time of lead `index`: (features, rows)."""
        task, lead = self.task, self.task.leads[index]
        level, scale = history.get_reference(task.quantity_column, rows)
        known = history.values[len(data.observables) :][: len(data.known_ahead)]
        at_valid_time = data.shift_values(known, lead, rows)
        blocks = [data.shift_values(data.calendar, lead, rows), at_valid_time]
        if len(known) and max(task.leads) > 1:
            blocks.append(data.reduce_windows(np.add, known, max(lead, 1), rows) / max(lead, 1))
        for period in task.seasonal_periods:
            offset = -(-(lead + task.delay) % period)
            blocks.append(data.shift_values(known, offset - task.delay, rows) - at_valid_time)
            if task.quantity_column >= 0:
                earlier = data.shift_values(history.values[task.quantity_column], offset, rows)
                blocks.append((earlier - level) / scale)
        guidance = data.guidance[index % len(data.guidance)][:, rows]
        for values, transform in zip(guidance, self.guidance_transforms, strict=True):
            # Guidance is often a forecast of the quantity itself, whose level may drift.
            change = (self.transform.transform_values(values) - level) / scale
            blocks += [
                ColumnTransform(*transform).transform_values(values),
                change,
                np.isnan(values),
            ]
        return np.vstack(blocks, dtype=_f)


def compute_scales(residuals: np.ndarray) -> np.ndarray:
    """Return a robust standard deviation along the last axis, ignoring NaN."""
    counts = np.isfinite(residuals).sum(axis=-1).clip(1)
    return np.sqrt(np.pi / 2) * np.nansum(np.abs(residuals), axis=-1) / counts + 1e-6
