"""The 2D Fourier transform, which dominates the flow solver's run time.

It is the constant-geometry FFT of Pease (1968). Every pass reads a few contiguous runs of a flat
array and interleaves them, which the compiler vectorizes. The passes along one axis leave the array
transposed, ready for the next axis. They also leave the grid points in digit-reversed order, which
is harmless: the solver only squares each value, and `to_modes` inverts the permutation.
"""

from typing import NamedTuple

import numpy as np

from fanobound.runtime import compiled

fastmath_loop = compiled.jit_loop(fastmath=True)
inlined_loop = compiled.jit_loop(fastmath=True, inline="always")
"""Without inlining, the passes are not vectorized and take four times as long."""

HALF = np.float32(0.5)
SIN_60 = np.float32(np.sqrt(0.75))


class Buffer(NamedTuple):
    """A single-precision complex array in split format, so that products need no SIMD shuffles."""

    real: np.ndarray
    imag: np.ndarray


class Plan(NamedTuple):
    """An FFT plan with its buffers, for a square grid with modes in its first `width` columns."""

    side: int
    width: int
    radices: np.ndarray
    roots: np.ndarray
    """The `side` roots of unity."""
    values: Buffer
    """Each transform's input and output, in row-major order."""
    scratch: Buffer


def make_plan(side: int, width: int) -> Plan:
    """Return the plan for a `side` × `side` grid. `side` must have no prime factor but 2 and 3."""
    radices, remainder = [], side
    for radix in (4, 3, 2):
        while remainder % radix == 0:
            radices.append(radix)
            remainder //= radix
    if remainder != 1:
        raise ValueError(f"side={side} is not a product of twos and threes.")
    roots = np.exp(2j * np.pi * np.arange(side) / side).astype(np.complex64)
    size = side * (side + width)
    return Plan(side, width, np.array(radices), roots, make_zeros(size), make_zeros(size))


def make_zeros(size: int) -> Buffer:
    """Return `size` zeros, with the parts an odd number of cache lines apart to avoid conflicts."""
    length = 16 * (-(-size // 16) | 1)
    storage = np.zeros(2 * length + 16, np.float32)
    start = -storage.ctypes.data % 64 // 4
    return Buffer(storage[start:][:size], storage[start + length :][:size])


@inlined_loop
def get_value(array: Buffer, index: int) -> complex:
    """Return `array[index]`."""
    # An unsigned index skips the negative-index check, which would prevent vectorization.
    unsigned = np.uint64(index)
    return complex(array.real[unsigned], array.imag[unsigned])


@inlined_loop
def set_value(array: Buffer, index: int, value: complex) -> None:
    """Set `array[index]` to `value`."""
    unsigned = np.uint64(index)
    array.real[unsigned], array.imag[unsigned] = value.real, value.imag


@inlined_loop
def scale_value(factor: np.float32, value: complex) -> complex:
    """Return `factor` · `value`, in two real multiplications."""
    return complex(factor * value.real, factor * value.imag)


@inlined_loop
def _apply_butterfly(
    radix: int, sign: int, a: complex, b: complex, c: complex, d: complex
) -> tuple[complex, ...]:
    """Return the DFT of the first `radix` of four values, with root exp(sign · 2πi / radix)."""
    if radix == 2:
        return a + b, a - b, c, d
    if radix == 3:
        middle = a - scale_value(HALF, b + c)
        rotated = _multiply_by_i(sign, scale_value(SIN_60, b - c))
        return a + b + c, middle + rotated, middle - rotated, d
    rotated = _multiply_by_i(sign, b - d)
    return (a + c) + (b + d), (a - c) + rotated, (a + c) - (b + d), (a - c) - rotated


@inlined_loop
def _multiply_by_i(sign: int, value: complex) -> complex:
    rotated = complex(-value.imag, value.real)
    return rotated if sign > 0 else -rotated


@inlined_loop
def _split_digit(
    radix: int, source: Buffer, target: Buffer, roots: np.ndarray, groups: int, run: int
) -> None:
    """Run one inverse pass: transform the index's first digit, and make it the last."""
    span, stride = groups * run, len(roots) // (groups * radix)
    for group in range(groups):
        angle = group * stride
        w1, w2, w3 = roots[angle], roots[2 * angle], roots[(radix - 1) * angle]
        for i in range(group * run, (group + 1) * run):
            a, b = get_value(source, i), get_value(source, i + span)
            c = get_value(source, i + 2 * span) if radix > 2 else a
            d = get_value(source, i + 3 * span) if radix > 3 else a
            a, b, c, d = _apply_butterfly(radix, 1, a, b, c, d)
            set_value(target, radix * i, a)
            set_value(target, radix * i + 1, b * w1)
            if radix > 2:
                set_value(target, radix * i + 2, c * w2)
            if radix > 3:
                set_value(target, radix * i + 3, d * w3)


@inlined_loop
def _merge_digit(
    radix: int, source: Buffer, start: int, target: Buffer, roots: np.ndarray, groups: int, run: int
) -> None:
    """Run one forward pass, the reverse of `_split_digit`, reading from index `start`."""
    span, stride = groups * run, len(roots) // (groups * radix)
    for group in range(groups):
        angle = group * stride
        w1, w2, w3 = roots[angle], roots[2 * angle], roots[(radix - 1) * angle]
        for i in range(group * run, (group + 1) * run):
            offset = start + radix * i
            a, b = get_value(source, offset), get_value(source, offset + 1) * w1.conjugate()
            c = get_value(source, offset + 2) * w2.conjugate() if radix > 2 else a
            d = get_value(source, offset + 3) * w3.conjugate() if radix > 3 else a
            a, b, c, d = _apply_butterfly(radix, -1, a, b, c, d)
            set_value(target, i, a)
            set_value(target, i + span, b)
            if radix > 2:
                set_value(target, i + 2 * span, c)
            if radix > 3:
                set_value(target, i + 3 * span, d)


@fastmath_loop
def _split_pass(
    radix: int, source: Buffer, target: Buffer, roots: np.ndarray, groups: int, run: int
) -> None:
    """Dispatch on `radix`. Each specialization is vectorized only in a separate function."""
    if radix == 4:
        _split_digit(4, source, target, roots, groups, run)
    elif radix == 3:
        _split_digit(3, source, target, roots, groups, run)
    else:
        _split_digit(2, source, target, roots, groups, run)


@fastmath_loop
def _merge_pass(
    radix: int, source: Buffer, start: int, target: Buffer, roots: np.ndarray, groups: int, run: int
) -> None:
    if radix == 4:
        _merge_digit(4, source, start, target, roots, groups, run)
    elif radix == 3:
        _merge_digit(3, source, start, target, roots, groups, run)
    else:
        _merge_digit(2, source, start, target, roots, groups, run)


@fastmath_loop
def to_grid(plan: Plan, filled: int) -> None:
    """Transform modes c[k, l] in `plan.values` to Σ c[k, l]·exp(i(ky + lx)) at the permuted points.

    Rows hold `plan.width` modes. Modes after the first `filled` are taken as zero.
    """
    source, target = plan.values, plan.scratch
    for columns in (plan.width, plan.side):
        size = plan.side * columns
        for i in range(filled, size):
            set_value(source, i, 0j)
        groups, run, filled = plan.side, columns, size
        for radix in plan.radices:
            groups //= radix
            _split_pass(radix, source, target, plan.roots, groups, run)
            source, target, run = target, source, run * radix


@fastmath_loop
def to_modes(plan: Plan, first_column: int) -> None:
    """Transform permuted points to `side` × `width` modes from `first_column` on, times `side`²."""
    source, target = plan.values, plan.scratch
    for columns, start in ((plan.side, 0), (plan.width, first_column * plan.side)):
        groups, run = 1, plan.side * columns
        for radix in plan.radices[::-1]:
            run //= radix
            _merge_pass(radix, source, start, target, plan.roots, groups, run)
            source, target, groups, start = target, source, groups * radix, 0
