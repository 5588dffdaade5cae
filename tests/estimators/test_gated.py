"""The regression network, against a float64 reference implementation."""

import numpy as np
import pytest

from fanobound.estimators.regressor import gated


def compute_reference_outputs(layers, x):
    layer_input = x
    for layer in layers[:-1]:
        linear, gate = np.split(layer @ layer_input, 2)
        layer_input = np.vstack([x, linear * np.tanh(gate) * (1 + np.tanh(gate)) / 2])
    return layers[-1] @ layer_input


def build_network(depth, scale=1):
    rng = np.random.default_rng(depth)
    *hidden, last = gated.initialize_layers(4, 2, depth, 5, rng)
    last += 0.1 * rng.standard_normal(last.shape, np.float32)
    return (*hidden, last), scale * rng.standard_normal((4, 40), np.float32), rng


@pytest.mark.parametrize("scale", [1, 30])
def test_outputs_match_reference_implementation(scale):
    layers, x, _ = build_network(2, scale)
    assert gated.compute_outputs(layers, x) == pytest.approx(
        compute_reference_outputs(layers, x), abs=1e-3 * scale
    )


@pytest.mark.parametrize("depth", [2, 4])
def test_gradients_match_finite_differences(depth):
    layers, x, rng = build_network(depth)
    y = rng.uniform(-1, 1, (2, 40)).astype(np.float32)
    y[0, :5] = np.nan
    mean, log_scale = np.split(compute_reference_outputs(layers, x), 2)

    def compute_loss(perturbed):
        """Gaussian likelihood: the mean's term times the scale, and the scale's times 0.2."""
        new_mean, new_log = np.split(compute_reference_outputs(perturbed, x), 2)
        mean_loss = (new_mean - y) ** 2 / 2 / np.exp(log_scale)
        return np.nansum(mean_loss + 0.2 * (new_log + (mean - y) ** 2 / 2 / np.exp(2 * new_log)))

    steps = [1e-6 * rng.standard_normal(layer.shape) for layer in layers]
    for index, gradient in enumerate(gated.compute_gradients(layers, x, y)):
        up, down = (
            [*layers[:index], layers[index] + sign * steps[index], *layers[index + 1 :]]
            for sign in (1, -1)
        )
        assert 2 * (gradient * steps[index]).sum() == pytest.approx(
            compute_loss(up) - compute_loss(down), rel=2e-3
        )
