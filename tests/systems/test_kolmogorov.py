import numpy as np
import pytest

from fanobound import audit, kolmogorov

FAST_FIELDS = {"reynolds": 40, "spin_up": 5}


@pytest.fixture(scope="module")
def paper_flow():
    return kolmogorov(duration=4000, trajectories=2)


def test_statistics_match_reference_at_reynolds_100(paper_flow):
    """Within about four standard errors of a run this long."""
    table = paper_flow.table
    assert np.mean(table["dissipation"].to_numpy()) == pytest.approx(0.0890, abs=0.005)
    assert np.std(table["dissipation"].to_numpy()) == pytest.approx(0.0290, abs=0.005)
    assert np.mean(table["energy"].to_numpy()) == pytest.approx(1.879, abs=0.08)
    assert paper_flow.eddy_time == pytest.approx(0.335, abs=0.01)


def test_reference_audit_reproduces_paper_findings(paper_flow):
    results = [audit(paper_flow.table, paper_flow.audit, miss_cost=cost) for cost in (1, 2, 3)]
    bounds = np.array([[row.observed.fano_bound.normalized for row in r.horizons] for r in results])
    assert results[0].horizons[0].horizon == 0
    assert bounds[:, 0].min() > 0.3
    assert (np.diff(bounds, axis=0) < 0).all()
    assert results[0].best_lead / paper_flow.eddy_time == pytest.approx(4, abs=0.6)

    dissipation = paper_flow.table["dissipation"].to_numpy()
    (threshold,) = results[0].thresholds
    assert threshold.value == pytest.approx(dissipation.mean() + 1.5 * dissipation.std(), rel=1e-4)
    # No pair spans two trajectories.
    assert results[0].horizons[1].pairs == len(dissipation) - 2


def test_table_has_expected_columns_and_times():
    single = kolmogorov(duration=0.9, step=0.3, **FAST_FIELDS)
    assert single.table.column_names == [
        *("t", "dissipation", "energy_input", "energy", "mode_1_0", "mode_0_4", "mode_1_4")
    ]
    assert single.table["t"].to_pylist() == [0, 0.3, 0.6]
    assert single.audit.series is None and single.snapshots is None
    several = kolmogorov(duration=0.4, trajectories=2, **FAST_FIELDS).table
    assert several.select(["trajectory", "t"]).to_pydict() == {
        "trajectory": [0, 0, 1, 1],
        "t": [0, 0.1, 0, 0.1],
    }
    assert several["energy"][0] != several["energy"][2]


def test_result_depends_on_seed_but_not_thread_count(monkeypatch):
    def simulate_table(threads, **fields):
        monkeypatch.setenv("FANOBOUND_THREADS", str(threads))
        return kolmogorov(duration=150, trajectories=3, noise=0.1, **FAST_FIELDS, **fields).table

    assert simulate_table(1) == simulate_table(2) == simulate_table(5, snapshots="vorticity")
    assert simulate_table(1) != simulate_table(1, seed=1)


def test_snapshots_match_series():
    fields = {"duration": 4, "trajectories": 2, "snapshot_step": 0.7, **FAST_FIELDS}
    run = kolmogorov(snapshots="velocity", **fields)
    velocity = run.snapshots.to_pandas()
    curl = kolmogorov(snapshots="vorticity", **fields).snapshots["vorticity"].to_numpy()
    assert sorted(set(velocity.t)) == [0, 0.7, 1.4]

    def compute_mean(values):
        return values.groupby([velocity.trajectory, velocity.t]).mean()

    def compute_amplitude(kx, ky):
        wave = np.exp(-1j * (kx * velocity.x + ky * velocity.y))
        return np.hypot(abs(compute_mean(velocity.u * wave)), abs(compute_mean(velocity.v * wave)))

    expected = {
        "energy": compute_mean(velocity.u**2 + velocity.v**2) / 2,
        "energy_input": compute_mean(velocity.u * np.sin(4 * velocity.y)),
        "dissipation": compute_mean(velocity.assign(curl=curl).curl ** 2) / 40,
        "mode_1_0": compute_amplitude(1, 0),
        "mode_0_4": compute_amplitude(0, 4),
        "mode_1_4": compute_amplitude(1, 4),
    }
    series = run.table.to_pandas().set_index(["trajectory", "t"])
    for name, values in expected.items():
        np.testing.assert_allclose(series[name][values.index], values, rtol=1e-4)


def test_noise_affects_observables_but_not_events():
    exact, noisy = (kolmogorov(duration=300, noise=noise, **FAST_FIELDS) for noise in (0, 0.5))
    assert noisy.table[noisy.audit.event.column] == exact.table["dissipation"]
    assert noisy.eddy_time == exact.eddy_time
    mode = exact.table["mode_1_0"].to_numpy()
    assert np.std(noisy.table["mode_1_0"].to_numpy() - mode) == pytest.approx(mode.std() / 2, 0.06)


def test_progress_is_monotonic_and_can_cancel():
    fractions = []
    kolmogorov(duration=600, trajectories=3, progress=fractions.append, **FAST_FIELDS)
    assert fractions == sorted(fractions) and fractions[-1] == 1 and len(fractions) > 3

    def raise_interrupt(fraction):
        assert fraction < 0.001
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kolmogorov(duration=400_000, trajectories=2, progress=raise_interrupt)
