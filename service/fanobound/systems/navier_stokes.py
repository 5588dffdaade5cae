"""Forced two-dimensional flow: pseudo-spectral in vorticity, dealiased, stepped by ETDRK4.

Vorticity is real, so half of its modes are kept: (kx, ky) lies at ky · width + kx, for ky > 0,
or ky = 0 and kx ≥ 0. Modes are the coefficients of ω = Σ ω̂(k)·exp(ik·x).
"""

import math
from typing import NamedTuple

import numpy as np

from fanobound.runtime.compiled import jit_helper
from fanobound.systems import fourier
from fanobound.systems.fourier import Buffer, fastmath_loop, get_value, scale_value, set_value
from fanobound.systems.resolution import COURANT, MAX_INTERVAL, get_max_wavenumber

NEGLIGIBLE = np.float32(1e-15)
"""Modes that decay below this are dropped, since arithmetic on subnormal numbers is slow."""


class Flow(NamedTuple):
    """One trajectory's state, constants and scratch buffers."""

    vorticity: Buffer
    kx: np.ndarray
    ky: np.ndarray
    """Both are zero where the layout has padding."""
    inverse_k2: np.ndarray
    max_wavenumber: int
    viscosity: float
    forcing_wavenumber: int
    plan: fourier.Plan
    stages: tuple[Buffer, ...]
    rates: tuple[Buffer, ...]
    weights: np.ndarray
    """The ETDRK4 coefficients of each mode, for a time step of `dt[0]`."""
    dt: np.ndarray

    def get_index(self, kx: int, ky: int) -> int:
        """Return the index of mode (kx, ky) in `vorticity`."""
        return ky * self.plan.width + kx


def make_flow(side: int, reynolds: float, forcing_wavenumber: int) -> Flow:
    """Return a flow with zero vorticity on a `side` × `side` grid."""
    max_wavenumber = get_max_wavenumber(side)
    # Rows are padded to a multiple of the SIMD width.
    width = 16 * math.ceil((2 * max_wavenumber + 1) / 16)
    count = max_wavenumber * width + max_wavenumber + 1
    ky, kx = np.divmod(np.arange(count) + max_wavenumber, width)
    kx, ky = np.where(kx <= 2 * max_wavenumber, [kx - max_wavenumber, ky], 0).astype(np.float32)
    k2 = kx**2 + ky**2
    return Flow(
        vorticity=fourier.make_zeros(count),
        kx=kx,
        ky=ky,
        inverse_k2=np.divide(1, k2, out=np.zeros_like(k2), where=k2 > 0),
        max_wavenumber=max_wavenumber,
        viscosity=1 / reynolds,
        forcing_wavenumber=forcing_wavenumber,
        plan=fourier.make_plan(side, width),
        stages=tuple(fourier.make_zeros(count) for _ in range(2)),
        rates=tuple(fourier.make_zeros(count) for _ in range(4)),
        weights=np.zeros((6, count), np.float32),
        dt=np.zeros(1),
    )


@fastmath_loop
def advance_flow(flow: Flow, time: float) -> int:
    """Advance the flow by `time`, and return the number of steps taken.

    Every step satisfies the CFL condition at the current maximum speed, so bursts stay stable.
    """
    interval_count = math.ceil(time / MAX_INTERVAL - 1e-9)
    step_count = 0
    for _ in range(interval_count):
        steps_left, dt = 1, time / interval_count
        while steps_left:
            speed = _compute_rate(flow, flow.vorticity, flow.rates[0])
            min_steps = math.ceil(steps_left * dt * flow.max_wavenumber * speed / COURANT)
            if min_steps > steps_left:
                steps_left, dt = min_steps, steps_left * dt / min_steps
            if dt != flow.dt[0]:
                _set_weights(flow, dt)
            _finish_step(flow)
            steps_left -= 1
            step_count += 1
    return step_count


@jit_helper
def _compute_rate(flow: Flow, vorticity: Buffer, rate: Buffer) -> float:
    """Write the advection and forcing terms into `rate`, and return the maximum speed.

    With w = u + iv, advection is a second derivative of w² (Basdevant, 1983), which needs one
    transform each way. Offsetting wavenumbers by `max_wavenumber` puts w's modes at the start of
    the array, and offsets those of w² twice as far.
    """
    plan, values = flow.plan, flow.plan.values
    center = len(flow.kx) - 1
    for j in range(len(flow.kx)):
        curl = scale_value(flow.inverse_k2[j], complex(flow.kx[j], flow.ky[j]))
        set_value(values, center + j, curl * get_value(vorticity, j))
    for j in range(len(flow.kx)):
        curl = scale_value(flow.inverse_k2[j], complex(flow.kx[j], flow.ky[j]))
        set_value(values, center - j, -curl * get_value(vorticity, j).conjugate())
    fourier.to_grid(plan, 2 * center + 1)
    # Positive floats sort as their bits do, and only a maximum of integers is vectorized.
    max_bits = np.int32(0)
    for i in range(plan.side**2):
        w = get_value(values, i)
        max_bits = max(max_bits, np.float32(w.real * w.real + w.imag * w.imag).view(np.int32))
        set_value(values, i, w * w)
    fourier.to_modes(plan, flow.max_wavenumber)
    center += flow.max_wavenumber * plan.width
    norm = np.float32(0.5 / plan.side**2)
    for j in range(len(flow.kx)):
        kx, ky = flow.kx[j], flow.ky[j]
        derivative = scale_value(norm, complex(-kx * ky, np.float32(0.5) * (ky * ky - kx * kx)))
        mode, opposite = get_value(values, center + j), get_value(values, center - j)
        set_value(rate, j, derivative * mode + (derivative * opposite).conjugate())
    rate.real[flow.forcing_wavenumber * plan.width] -= flow.forcing_wavenumber / 2
    return math.sqrt(np.int32(max_bits).view(np.float32))


@jit_helper
def _finish_step(flow: Flow) -> None:
    """Complete an ETDRK4 step (Cox and Matthews, 2002), given the first stage's rate."""
    state, (a, b), (rate, rate_a, rate_b, rate_c) = flow.vorticity, flow.stages, flow.rates
    weights = flow.weights
    _take_half_step(weights, state, rate, a)
    _compute_rate(flow, a, rate_a)
    _take_half_step(weights, state, rate_a, b)
    _compute_rate(flow, b, rate_b)
    for j in range(len(flow.kx)):
        set_value(rate_c, j, get_value(rate_b, j) + get_value(rate_b, j) - get_value(rate, j))
    _take_half_step(weights, a, rate_c, b)
    _compute_rate(flow, b, rate_c)
    for j in range(len(flow.kx)):
        mode = get_value(state, j)
        mode += (
            scale_value(weights[2, j], mode)
            + scale_value(weights[3, j], get_value(rate, j))
            + scale_value(weights[4, j], get_value(rate_a, j) + get_value(rate_b, j))
            + scale_value(weights[5, j], get_value(rate_c, j))
        )
        is_kept = abs(mode.real) + abs(mode.imag) > NEGLIGIBLE
        set_value(state, j, scale_value(np.float32(is_kept), mode))


@jit_helper
def _take_half_step(weights: np.ndarray, start: Buffer, rate: Buffer, end: Buffer) -> None:
    for j in range(len(start.real)):
        mode = get_value(start, j)
        delta = scale_value(weights[0, j], mode) + scale_value(weights[1, j], get_value(rate, j))
        set_value(end, j, mode + delta)


@jit_helper
def _set_weights(flow: Flow, dt: float) -> None:
    """Set `flow.weights`. Decay is stored as exp(z) − 1, as exp(z) loses precision in float32."""
    flow.dt[0] = dt
    weights = flow.weights
    for j in range(len(flow.kx)):
        z = -dt * flow.viscosity * (flow.kx[j] ** 2 + flow.ky[j] ** 2)
        half = _compute_phis(z / 2)[0]
        phi1, phi2, phi3 = _compute_phis(z)
        weights[0, j] = z / 2 * half
        weights[1, j] = dt / 2 * half
        weights[2, j] = z * phi1
        weights[3, j] = dt * (phi1 - 3 * phi2 + 4 * phi3)
        weights[4, j] = dt * (2 * phi2 - 4 * phi3)
        weights[5, j] = dt * (4 * phi3 - phi2)


@jit_helper
def _compute_phis(z: float) -> tuple[float, float, float]:
    """Return φₙ(z) = Σ zᵐ / (m + n)! for n = 1, 2, 3, by series where the closed form cancels."""
    if z < -0.05:
        phi1 = (math.exp(z) - 1) / z
        phi2 = (phi1 - 1) / z
        return phi1, phi2, (phi2 - 1 / 2) / z
    phi3 = 1 / 6 + z * (1 / 24 + z * (1 / 120 + z * (1 / 720 + z / 5040)))
    phi2 = 1 / 2 + z * phi3
    return 1 + z * phi2, phi2, phi3
