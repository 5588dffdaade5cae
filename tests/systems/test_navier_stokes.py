import numpy as np
import pytest
import scipy.fft
from scipy.integrate import simpson, solve_ivp

from fanobound import kolmogorov
from fanobound.systems.kolmogorov import make_random_flow
from fanobound.systems.navier_stokes import advance_flow, make_flow
from fanobound.systems.requests import KolmogorovRequest
from fanobound.systems.snapshots import compute_fields


def compute_vorticity(flow):
    return compute_fields(flow, "vorticity")["vorticity"].astype(float)


def make_initial_flow(**fields):
    return make_random_flow(KolmogorovRequest(duration=1, **fields), np.random.default_rng(1))


def solve_with_scipy(start, time, reynolds, forcing_wavenumber=4):
    """Return the solution of the advective form in float64, by SciPy's FFT and integrator."""
    side = len(start)
    kx = scipy.fft.fftfreq(side, 1 / side)
    ky = kx[:, None]
    k2 = kx**2 + ky**2
    dealias_mask = (3 * abs(kx) < side) & (3 * abs(ky) < side)
    y = np.linspace(0, 2 * np.pi, side, endpoint=False)[:, None]
    forcing = -forcing_wavenumber * np.cos(forcing_wavenumber * y)

    def to_grid(modes):
        return scipy.fft.ifft2(modes * dealias_mask).real

    def compute_rate(t, vorticity):
        modes = scipy.fft.fft2(vorticity.reshape(side, side))
        stream = modes / np.maximum(k2, 1)
        u, v = to_grid(1j * ky * stream), to_grid(-1j * kx * stream)
        advection = u * to_grid(1j * kx * modes) + v * to_grid(1j * ky * modes)
        return (to_grid(-scipy.fft.fft2(advection) - k2 * modes / reynolds) + forcing).ravel()

    solution = solve_ivp(compute_rate, (0, time), start.ravel(), "DOP853", rtol=1e-9, atol=1e-9)
    return solution.y[:, -1].reshape(side, side)


@pytest.mark.parametrize(
    ("grid", "reynolds", "forcing_wavenumber"),
    [(16, 10, 4), (24, 20, 3), (32, 40, 4), (48, 40, 2), (64, 100, 4), (96, 100, 8)],
)
def test_short_run_matches_reference_solver(grid, reynolds, forcing_wavenumber):
    flow = make_initial_flow(grid=grid, reynolds=reynolds, forcing_wavenumber=forcing_wavenumber)
    advance_flow(flow, 5.0)
    expected = solve_with_scipy(compute_vorticity(flow), 1, reynolds, forcing_wavenumber)
    for _ in range(100):
        advance_flow(flow, 0.01)
    np.testing.assert_allclose(compute_vorticity(flow), expected, atol=2e-5 * abs(expected).max())


def test_error_converges_at_fourth_order():
    def make_developed_flow():
        flow = make_initial_flow(reynolds=40, grid=32)
        advance_flow(flow, 20.0)
        # A faster flow raises the truncation error well above the rounding error.
        for part in flow.vorticity:
            part *= 8
        return flow

    expected = solve_with_scipy(compute_vorticity(make_developed_flow()), 0.25, 40)
    errors = []
    for steps in (25, 50):
        flow = make_developed_flow()
        assert sum(advance_flow(flow, 0.25 / steps) for _ in range(steps)) == steps
        errors.append(np.std(compute_vorticity(flow) - expected))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.25)


@pytest.mark.parametrize(("reynolds", "n"), [(5, 4), (0.5, 4), (2, 2), (3, 1)])
def test_viscous_flow_converges_to_laminar_solution(reynolds, n):
    run = kolmogorov(reynolds=reynolds, forcing_wavenumber=n, duration=1, snapshots="velocity")
    amplitude = reynolds / n**2
    for name, value in {
        "dissipation": amplitude / 2,
        "energy_input": amplitude / 2,
        "energy": amplitude**2 / 4,
        f"mode_0_{n}": amplitude / 2,
        "mode_1_0": 0,
    }.items():
        np.testing.assert_allclose(run.table[name], value, rtol=1e-4, atol=1e-7)
    profile = amplitude * np.sin(n * run.snapshots["y"].to_numpy())
    np.testing.assert_allclose(run.snapshots["u"], profile, atol=1e-4 * amplitude)
    np.testing.assert_allclose(run.snapshots["v"], 0, atol=1e-6)


def test_laminar_flow_becomes_unstable_at_critical_reynolds_number():

    def measure_growth_rate(reynolds):
        flow = make_flow(48, reynolds, 4)
        advance_flow(flow, 20.0)
        flow.vorticity.real[flow.get_index(1, 0)] = 1e-5
        amplitudes = []
        for _ in range(2):
            advance_flow(flow, 50.0)
            amplitudes.append(flow.vorticity.real[flow.get_index(1, 0)])
        return np.log(amplitudes[1] / amplitudes[0]) / 50

    below, above = measure_growth_rate(9.9), measure_growth_rate(10.0)
    assert below < 0 < above
    assert np.interp(0, [below, above], [9.9, 10.0]) == pytest.approx(9.967, abs=0.002)


def test_energy_change_equals_input_minus_dissipation():
    table = kolmogorov(duration=20.01, step=0.01, spin_up=20).table
    energy = table["energy"].to_numpy()
    net = np.subtract(table["energy_input"], table["dissipation"])
    for end in (500, 1000, 2000):
        change = energy[end] - energy[0]
        assert simpson(net[: end + 1], dx=0.01) == pytest.approx(change, abs=2e-5)
        assert abs(change) > 1e-3


def test_small_steps_preserve_viscous_decay():
    flow = make_flow(16, 1000, 4)
    flow.vorticity.real[flow.get_index(0, 1)] = 0.75
    for _ in range(1000):
        advance_flow(flow, 0.001)
    decay = 1 - flow.vorticity.real[flow.get_index(0, 1)] / 0.75
    assert decay == pytest.approx(-np.expm1(-1 / 1000), rel=0.04)


def test_burst_reduces_step_size_and_stays_stable():
    flow = make_initial_flow(reynolds=40)
    advance_flow(flow, 20.0)
    baseline_steps = advance_flow(flow, 1.0)
    for part in flow.vorticity:
        part *= 20
    enstrophy = np.mean(compute_vorticity(flow) ** 2)
    assert advance_flow(flow, 1.0) > 10 * baseline_steps
    assert np.mean(compute_vorticity(flow) ** 2) < enstrophy
