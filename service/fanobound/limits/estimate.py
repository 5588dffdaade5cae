"""The limits and their intervals, from cross-validated event probabilities."""

from functools import cached_property

import numpy as np
from scipy.special import logit

from fanobound.estimators.predictions import CrossValPredictions, StateProbabilities
from fanobound.limits.block_losses import BlockLossEstimator
from fanobound.limits.bounds import RISK, accumulate_measures, compute_bounds, tabulate_measures
from fanobound.limits.resampling import merge_intervals
from fanobound.losses import CostWeightedError, tabulate_binary_losses
from fanobound.predictive import Bernoulli
from fanobound.schema import ErrorRate, Estimate

_EXPECTED_NOISE, _MAX_NOISE = 1.0, 2.0
"""The estimator's distance from the truth, in multiples of the variance of its logits.

A well-specified model loses only its variance. An optimally regularized one loses about as much
again by its bias, which the gap between its training and held-out losses does not show.
"""
_MAX_SETTLED_FALL = 0.05
"""A larger expected fall, in trivial errors, sets `still_learning` whatever the tolerance."""


class LimitEstimate:
    """The Bayes risk and the entropy bounds of one set of cross-validated predictions.

    Values are plug-in estimates from the fitted probabilities, corrected for the estimator's
    variance, and may be optimistic. The realized losses of the held-out probabilities cannot be, so
    each interval reaches up to those. It reaches down to the values for twice the variance, and to
    the extrapolated learning curve.
    """

    def __init__(
        self,
        predictions: CrossValPredictions,
        bootstrap: BlockLossEstimator,
        tolerance: float = 1.0,
        *,
        is_exact: bool = False,
    ) -> None:
        """`is_exact` asks for a histogram's own frequencies, whatever their held-out error."""
        self.predictions, self.bootstrap = predictions, bootstrap
        self.estimator = predictions.estimator
        realized = self._score_probabilities(predictions.fitted)
        is_same = predictions.held_out is predictions.fitted
        held_out = realized if is_same else self._score_probabilities(predictions.held_out)
        self.held_out_draws = compute_bounds(held_out, bootstrap.trivial_error)
        self.challenger_error = held_out[:, RISK]

        plug_in = self._compute_expected(0)
        expected = (
            self._compute_expected(_EXPECTED_NOISE * predictions.noise_variance)
            if predictions.noise_variance
            else plug_in.copy()
        )
        variance_loss = plug_in[RISK] - expected[RISK]
        if not is_exact:
            # The challenger scored this error, so the minimum is no higher.
            expected[RISK] = min(expected[RISK], held_out[0, RISK])
        self.draws = self._lowest = self._center_draws(realized, expected)
        likely_fall = predictions.curve.expected_reduction * self.draws["minimum_error"][0]
        self.shortfall = float(variance_loss + likely_fall)
        """The error that the challenger is expected to lose for lack of rows."""
        max_fall = min(tolerance, _MAX_SETTLED_FALL) * bootstrap.trivial_error[0]
        self.still_learning = bool(likely_fall > max_fall)
        fall = (
            predictions.curve.max_reduction
            if self.still_learning
            else predictions.curve.expected_reduction
        )
        if predictions.noise_variance or fall:
            lowest = np.minimum(
                self._compute_expected(_MAX_NOISE * predictions.noise_variance),
                (1 - fall) * plug_in,
            )
            self._lowest = self._center_draws(realized, np.minimum(lowest, expected))

    def estimate_bounds(self) -> dict[str, Estimate]:
        """Return the limits by field name. The entropy bounds hold only for the cost of alerts."""
        has_bounds = isinstance(self.bootstrap.loss, CostWeightedError)
        names = self.draws.keys() - {"conditional_entropy"} if has_bounds else {"minimum_error"}
        rates = {
            name: merge_intervals(*map(self.bootstrap.estimate_error, self._get_draws(name)))
            for name in names
        }
        return {"conditional_entropy": self.estimate_entropy(), **rates}

    def estimate_entropy(self) -> Estimate:
        """Return the conditional entropy, in bits."""
        return merge_intervals(
            *map(self.bootstrap.resampler.estimate_interval, self._get_draws("conditional_entropy"))
        )

    def estimate_excess(self, error: np.ndarray) -> ErrorRate:
        """Return a model's error, given as draws, minus the minimum error."""
        minimum, held_out = self._paired_minimum, self.held_out_draws["minimum_error"]
        lowest = minimum - minimum[0] + self._lowest["minimum_error"][0]
        return merge_intervals(
            *(self.bootstrap.estimate_error(error - x) for x in (minimum, held_out, lowest))
        )

    def estimate_doubling_gain(self) -> ErrorRate:
        """Return the fall in the minimum error from twice the rows.

        The interval runs from a learning curve that is flat from here to one that stays as steep.
        """
        curve, minimum = self.predictions.curve, self.draws["minimum_error"]
        falls = (curve.doubling_reduction, 0, curve.max_doubling_reduction)
        return merge_intervals(*(self.bootstrap.estimate_error(fall * minimum) for fall in falls))

    def _get_draws(self, name: str) -> list[np.ndarray]:
        lowest = [] if self._lowest is self.draws else [self._lowest[name]]
        return [self.draws[name], self.held_out_draws[name], *lowest]

    def _tabulate_losses(self, probability: np.ndarray, pair_count: float) -> np.ndarray:
        loss = self.bootstrap.loss
        if isinstance(loss, CostWeightedError):
            return tabulate_measures(probability, loss, pair_count)
        table = tabulate_measures(probability, CostWeightedError(), pair_count)
        action = loss.compute_bayes_action(Bernoulli(probability))
        table[..., RISK] = tabulate_binary_losses(loss, action)
        return table

    def _compute_expected(self, variance: float) -> np.ndarray:
        """Return the measures' means if the true logits have `variance` around the fitted ones.

        Every measure is concave, so this lies below the plug-in estimate.
        """
        p, counts = self.predictions.fitted.by_state, self.predictions.pair_counts
        if variance:
            std = np.minimum(np.sqrt(variance) * p * (1 - p), np.minimum(p, 1 - p))
            p, counts = np.append(p - std, p + std), np.append(counts, counts)
        table = self._tabulate_losses(p, counts.sum())
        return ((counts * (1 - p)) @ table[:, 0] + (counts * p) @ table[:, 1]) / counts.sum()

    def _center_draws(self, realized: np.ndarray, means: np.ndarray) -> dict[str, np.ndarray]:
        """Return draws of the limits, shifted so that the original data give `means`.

        The shift is proportional to each resample's trivial error. Where events come in a few
        seasons, some resamples hold almost none, and a constant shift would dominate them.
        """
        trivial = self.bootstrap.trivial_error
        factor = trivial / trivial[0] if trivial[0] else np.ones_like(trivial)
        return compute_bounds(realized + np.outer(factor, means - realized[0]), trivial)

    @cached_property
    def _paired_minimum(self) -> np.ndarray:
        """Draws of the minimum error from its influence function.

        A good model's error changes with every outcome, as the challenger's does. The learned
        minimum changes only through its calibration, which is linear in the logits, so their
        difference is less certain than a comparison with the challenger would suggest.
        """
        minimum = self.draws["minimum_error"]
        if self.predictions.estimator == "histogram":
            return minimum
        sample = self.predictions.sample
        loss = self.bootstrap.loss
        p = self.predictions.fitted.by_state
        table = tabulate_binary_losses(loss, loss.compute_bayes_action(Bernoulli(p)))
        design = np.stack([np.ones_like(p), logit(np.clip(p, 1e-9, 1 - 1e-9))])
        weighted = design * (self.predictions.pair_counts * p * (1 - p))
        gradient = weighted @ (table[:, 1] - table[:, 0])
        influence = np.linalg.lstsq(weighted @ design.T, gradient)[0] @ design
        by_outcome = loss.compute_bayes_risk(Bernoulli(p)) + influence * (np.array([[0], [1]]) - p)
        by_row = by_outcome[sample.event.view(np.uint8), self.predictions.fitted.state]
        draws = self.bootstrap.resample_mean(sample.sum_by_block(by_row))
        return draws - draws[0] + minimum[0]

    def _score_probabilities(self, probabilities: StateProbabilities) -> np.ndarray:
        """Return draws of the three measures' mean losses on the observed outcomes."""
        sample, state = self.predictions.sample, probabilities.state.astype(np.intp, copy=False)
        table = self._tabulate_losses(probabilities.by_state, sample.weight.sum())
        sums = np.zeros((sample.block_count, 3))
        accumulate_measures(table, state, sample.event, sample.weight, sample.block, sums)
        return self.bootstrap.resample_mean(sums)
