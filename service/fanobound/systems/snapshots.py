"""A flow's fields at its grid points."""

from typing import Literal

import numpy as np
import pyarrow as pa

from fanobound.systems.navier_stokes import Flow


def compute_fields(flow: Flow, kind: Literal["velocity", "vorticity"]) -> dict[str, np.ndarray]:
    """Return `u` and `v`, or `vorticity`, each indexed by y and then x."""
    vorticity = flow.vorticity.real + 1j * flow.vorticity.imag
    if kind == "vorticity":
        return {"vorticity": _to_grid(flow, vorticity)}
    stream = vorticity * flow.inverse_k2
    return {"u": _to_grid(flow, 1j * flow.ky * stream), "v": _to_grid(flow, -1j * flow.kx * stream)}


def _to_grid(flow: Flow, modes: np.ndarray) -> np.ndarray:
    half_spectrum = np.zeros((flow.plan.side, flow.plan.side), np.complex64)
    half_spectrum[flow.ky.astype(int), flow.kx.astype(int)] = modes
    return 2 * np.fft.ifft2(half_spectrum, norm="forward").real


def build_snapshot_table(times: np.ndarray, snapshots: list[dict[str, np.ndarray]]) -> pa.Table:
    """Return a table with one row for each grid point of each snapshot."""
    fields = {name: np.stack([snapshot[name] for snapshot in snapshots]) for name in snapshots[0]}
    side = next(iter(fields.values())).shape[-1]
    points = np.linspace(0, 2 * np.pi, side, endpoint=False)
    t, y, x = np.meshgrid(times, points, points, indexing="ij", copy=False)
    columns = {"t": t, "x": x, "y": y, **fields}
    return pa.table({name: values.ravel() for name, values in columns.items()})
