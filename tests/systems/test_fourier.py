import numpy as np
import pytest
import scipy.fft

from fanobound.systems.fourier import make_plan, to_grid, to_modes
from fanobound.systems.resolution import GRIDS


def make_random_modes(rows, columns):
    rng = np.random.default_rng(rows)
    return rng.normal(size=(rows, columns)) + 1j * rng.normal(size=(rows, columns))


def write_values(plan, values):
    plan.values.real[: values.size] = values.real.ravel()
    plan.values.imag[: values.size] = values.imag.ravel()


def read_values(plan, size):
    return (plan.values.real + 1j * plan.values.imag)[:size]


@pytest.mark.parametrize("side", GRIDS)
def test_to_grid_matches_scipy_up_to_permutation(side):
    plan = make_plan(side, side)

    def transform_modes(modes):
        write_values(plan, modes)
        to_grid(plan, modes.size)
        return read_values(plan, side**2)

    def find_coordinates(wave):
        return (
            np.round(np.angle(transform_modes(np.array(wave))) * side / (2 * np.pi)).astype(int)
            % side
        )

    # The phase of a single wave gives each point's coordinate.
    x, y = find_coordinates([0, 1]), find_coordinates([0] * side + [1])
    assert len(set(zip(x, y, strict=True))) == side**2
    modes = make_random_modes(side, side)
    expected = scipy.fft.ifft2(modes, norm="forward")[y, x]
    np.testing.assert_allclose(transform_modes(modes), expected, atol=2e-6 * side)


@pytest.mark.parametrize("side", GRIDS)
def test_squared_field_matches_scipy_regardless_of_scratch_contents(side):
    rows, width, first = side // 2, side // 2 + 3, side // 4
    plan = make_plan(side, width)
    for part in (*plan.values, *plan.scratch):
        part[:] = np.nan
    modes = make_random_modes(rows, width)
    write_values(plan, modes)
    to_grid(plan, modes.size)
    write_values(plan, read_values(plan, side**2) ** 2)
    to_modes(plan, first)
    square = scipy.fft.ifft2(modes, s=(side, side), norm="forward") ** 2
    expected = scipy.fft.fft2(square)[:, first : first + width]
    actual = read_values(plan, side * width).reshape(side, width)
    np.testing.assert_allclose(actual, expected, atol=1e-6 * np.abs(expected).max())


def test_make_plan_rejects_other_prime_factors():
    with pytest.raises(ValueError, match="twos and threes"):
        make_plan(100, 100)
