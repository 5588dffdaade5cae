import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError
from scipy import integrate, stats

from fanobound.errors import InputError, LimitError
from fanobound.information.columns import check_columns
from fanobound.information.distributions import distributions
from fanobound.information.requests import DistributionsRequest, DistributionsSpec
from fanobound.tables.table import Table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROW_COUNT = 50_000
X, Y, Z = np.random.default_rng(0).normal(size=(3, ROW_COUNT))


def describe_values(values, **fields):
    return distributions({"x": values}, columns=["x"], **fields).columns[0]


def compare_values(truth, model):
    return distributions({"p": truth, "q": model}, columns=["p"], model_columns=["q"], moments=2)


def draw_with_moments(mean, covariance, seed):
    """Return columns with exactly this sample mean and covariance."""
    z = np.random.default_rng(seed).normal(size=(len(mean), 500))
    z = np.linalg.solve(np.linalg.cholesky(np.cov(z, bias=True)), z - z.mean(axis=1)[:, None])
    return np.linalg.cholesky(covariance) @ z + np.array(mean)[:, None]


@pytest.mark.parametrize(
    "family",
    [
        stats.norm(5, 3),
        stats.uniform(),
        stats.expon(),
        stats.t(3),
        stats.cauchy(),
        stats.lognorm(2),
    ],
    ids=lambda family: family.dist.name,
)
def test_entropy_matches_closed_form(family):
    result = describe_values(family.rvs(ROW_COUNT, random_state=1), moments=2)
    assert result.entropy == pytest.approx(family.entropy(), abs=0.02)


@pytest.mark.parametrize("stored", [np.expm1(X).round(2), np.expm1(X).repeat(10)])
def test_entropy_is_robust_to_rounded_or_repeated_rows(stored):
    assert describe_values(stored).entropy == pytest.approx(stats.lognorm(1).entropy(), abs=0.02)


def test_gaussian_data_have_no_information_beyond_two_moments():
    result = describe_values(10 + 2 * X)
    assert [fit.moments for fit in result.fits] == [2, 4, 6]
    assert result.non_gaussianity == pytest.approx(0, abs=2e-4)
    assert (result.skewness, result.flatness) == pytest.approx(
        (stats.skew(X), stats.kurtosis(X) + 3)
    )
    assert result.fits[0].entropy == pytest.approx(stats.norm(scale=2 * X.std()).entropy())
    assert result.fits[0].event_probability == pytest.approx(stats.norm.sf(3))
    assert result.event_probability == np.mean((X - X.mean()) / X.std() >= 3)
    assert not result.notes


def test_four_moment_fit_recovers_quartic_density():
    x = np.linspace(-4, 4, 80_001)
    density = np.exp(-(x**4) + 2 * x**2 + 0.5 * x)
    density /= np.trapezoid(density, x)
    cdf = integrate.cumulative_trapezoid(density, x, initial=0)
    values = np.interp((np.arange(ROW_COUNT) + 0.5) / ROW_COUNT, cdf, x)
    result = describe_values(values, event={"threshold": -1.5, "operator": "<"})
    two, four, six = result.fits
    gaussian = stats.norm(values.mean(), values.std()).pdf(x)
    assert result.non_gaussianity == pytest.approx(stats.entropy(density, gaussian), abs=1e-3)
    assert (six.information_added, four.information_missing) == pytest.approx((0, 0), abs=2e-3)
    assert two.information_missing == pytest.approx(
        four.information_missing + four.information_added
    )
    assert four.event_probability == pytest.approx(np.interp(-1.5, x, cdf), rel=0.01)
    assert two.event_probability > 2 * result.event_probability
    powers = ((x - result.mean) / result.standard_deviation) ** np.arange(1, 5)[:, None]
    rebuilt = np.exp(-(four.multipliers @ powers) - four.log_normalizer) / result.standard_deviation
    assert rebuilt == pytest.approx(density, abs=1e-3)


def test_joint_gaussian_entropy_matches_scipy():
    covariance = [[2, 1], [1, 3]]
    a, b = draw_with_moments([1, 2], covariance, 0)
    result = distributions({"a": a, "b": b}, columns=["a", "b"], moments=2)
    assert result.gaussian_entropy == pytest.approx(
        stats.multivariate_normal(cov=covariance).entropy()
    )
    assert result.gaussian is None


def test_signal_and_dispersion_match_published_example():
    z = (X - X.mean()) / X.std()
    result = compare_values(z, 1 + 2 * z).gaussian
    assert (result.signal, result.dispersion) == pytest.approx((0.125, 0.318), abs=5e-4)
    assert result.relative_entropy == pytest.approx(result.signal + result.dispersion)


@pytest.mark.parametrize("units", [(1, 1, 1), (1e-12, 1, 1e12)])
def test_multivariate_signal_and_dispersion_match_formula(units):
    r_p = np.array([[2, 0.9, 0], [0.9, 1, 0.3], [0, 0.3, 1]])
    r_q, shift = np.array([[1, -0.2, 0.4], [-0.2, 3, 0], [0.4, 0, 2]]), np.array([1, -2, 0.5])
    columns = np.vstack([draw_with_moments([0, 0, 0], r_p, 1), draw_with_moments(shift, r_q, 2)])
    table = dict(zip("abcxyz", columns * np.tile(units, 2)[:, None], strict=True))
    for subset in ([0, 1, 2], [0, 2]):
        names = [["abc"[i] for i in subset], ["xyz"[i] for i in subset]]
        result = distributions(table, columns=names[0], model_columns=names[1], moments=2).gaussian
        inverse = np.linalg.inv(r_q[np.ix_(subset, subset)])
        ratio = r_p[np.ix_(subset, subset)] @ inverse
        assert result.signal == pytest.approx(shift[subset] @ inverse @ shift[subset] / 2)
        dispersion = (np.trace(ratio) - len(subset) - np.log(np.linalg.det(ratio))) / 2
        assert result.dispersion == pytest.approx(dispersion)


@pytest.mark.parametrize(
    ("truth", "model", "expected"),
    [
        (X, Y, 0),
        (X, X, 0),
        (X, 1 + 2 * Y, 0.4431),
        (X.round(1), 1 + 2 * Y, 0.4431),
        (X, (1 + 2 * Y).round(1), 0.4431),
        (np.maximum(X, 0), 2 * np.maximum(Y, 0), 0.3181 / 2),
        (
            np.sqrt(2) * X,
            stats.laplace.ppf(stats.norm.cdf(Y)),
            (2 / np.pi**0.5 - (1 + np.log(np.pi)) / 2),
        ),
        (X > 0, Y > 1, stats.entropy([0.5, 0.5], stats.norm.cdf([1, -1]))),
    ],
    ids=["alike", "same", "wider", "rounded", "rounded model", "rain", "laplace", "yes or no"],
)
def test_relative_entropy_matches_closed_form(truth, model, expected):
    result = compare_values(truth, model).comparisons[0].relative_entropy
    sampling_error = np.sqrt((4 * expected + 1e-3) / ROW_COUNT)
    assert result >= 0
    assert result == pytest.approx(expected, abs=4 * sampling_error)


@pytest.mark.parametrize("transform", [np.exp, np.negative, lambda x: x**3, np.arctan])
def test_relative_entropy_is_invariant_under_monotone_transform(transform):
    before, after = (
        compare_values(f(X), f(1 + 2 * Y)).comparisons[0] for f in (np.positive, transform)
    )
    assert after.relative_entropy == pytest.approx(before.relative_entropy, abs=1e-12)


@pytest.mark.parametrize(
    ("truth", "model"), [(X, Y + 10), (np.maximum(X, 0), np.abs(Y)), (X, np.sign(Y))]
)
def test_support_mismatch_gives_only_lower_bound(truth, model):
    result = compare_values(truth, model).comparisons[0]
    assert result.relative_entropy is None
    assert 2 < result.at_least < 50
    assert "where the model has none" in result.notes[0]


def test_discrete_column_gets_shannon_entropy_and_discrete_fits():
    values = np.repeat([0, 1, 2, 5, 9], [50, 25, 15, 8, 2])
    result = describe_values(values, event={"threshold": 2, "operator": ">"})
    assert result.kind == "discrete"
    assert result.entropy == pytest.approx(stats.entropy([50, 25, 15, 8, 2]))
    # Four moments fix five probabilities.
    assert result.fits[-1].information_missing == pytest.approx(0, abs=1e-9)
    assert result.fits[-1].event_probability == pytest.approx(0.1)


def test_point_mass_has_no_differential_entropy_unless_masked():
    rain = np.maximum(X, 0)
    result = describe_values(rain)
    assert (result.kind, result.entropy, result.fits[0].information_missing) == (
        "mixed",
        None,
        None,
    )
    masked = describe_values(rain, missing=[0])
    assert masked.entropy == pytest.approx(stats.halfnorm.entropy(), abs=0.02)


def test_moment_dominated_by_one_row_is_flagged():
    result = describe_values(stats.t(3).rvs(ROW_COUNT, random_state=0))
    assert [note.code for note in result.diagnostics] == ["unstable_moment", "boundary_mass"]
    notes = " ".join(result.notes)
    assert "One row makes up" in notes
    assert "depends on that interval" in notes


@pytest.mark.parametrize(
    ("values", "note"),
    [([0.1] * 50, "constant"), ([np.nan] * 50, "no values"), ([1.0, 2, 4], "at least 20 rows")],
)
def test_degenerate_column_gets_diagnostic_and_no_fit(values, note):
    result = compare_values(values, values)
    assert note in result.columns[0].notes[0]
    assert not result.columns[0].fits
    assert result.columns[0].non_gaussianity is None


def test_diagnostics_name_collinear_and_constant_columns():
    table = {"x": X, "y": Y, "z": Z, "sum": (X + 2 * Y).astype(np.float32), "flat": X * 0 + 0.1}
    independent, collinear = ["x", "y", "z"], ["x", "y", "sum"]
    result = distributions(table, columns=collinear, model_columns=independent, moments=2)
    assert result.gaussian_entropy is result.gaussian.dispersion is None
    assert result.gaussian.signal == pytest.approx(0, abs=1e-3)
    assert "'sum' is a linear combination" in result.gaussian.notes[0]
    result = distributions(table, columns=["x"], model_columns=["flat"])
    assert result.gaussian.signal is None
    assert "'flat' is constant" in result.gaussian.notes[0]


def test_comparison_counts_missing_values_and_uses_complete_rows():
    truth, model = X.copy(), 1 + 2 * Y
    truth[:100], model[50:300] = -999, np.nan
    table, names = {"p": truth, "q": model}, {"columns": ["p"], "model_columns": ["q"]}
    with pytest.raises(InputError, match="add -999 to missing"):
        distributions(table, **names)
    result = distributions(table, missing=[-999], **names)
    assert (result.columns[0].missing, result.model_columns[0].missing) == (100, 250)
    expected = compare_values(truth[300:], model[300:])
    assert result.comparisons[0].relative_entropy == expected.comparisons[0].relative_entropy
    assert result.gaussian.signal == pytest.approx(expected.gaussian.signal)
    assert result.gaussian.rows == ROW_COUNT - 300
    assert result.model_columns[0].event_threshold == result.columns[0].event_threshold


def test_event_applies_only_to_its_column():
    event = {"column": "y", "quantile": 0.1, "operator": "<="}
    request = DistributionsRequest(dataset="id", columns=["x", "y"], event=event)
    x, y = distributions({"x": X, "y": Y}, request).columns
    assert (x.event_probability, y.event_probability) == (None, 0.1)


def test_check_columns_rejects_invalid_columns_from_schema():
    schema = pa.schema({"flow": pa.float64(), "day": pa.date32()})
    small, huge = (Table(schema, row_count, read_chunks=pytest.fail) for row_count in (10, 10**9))
    with pytest.raises(InputError, match="Did you mean 'flow'") as raised:
        check_columns(DistributionsSpec(columns=["flow"], model_columns=["Flow"]), small)
    assert (raised.value.code, raised.value.field) == ("unknown_column", "model_columns[0]")
    with pytest.raises(InputError, match="holds times") as raised:
        check_columns(DistributionsSpec(columns=["flow", "day"]), small)
    assert (raised.value.code, raised.value.field) == ("invalid_column_type", "columns[1]")
    with pytest.raises(LimitError, match="fewer columns"):
        check_columns(DistributionsSpec(columns=["flow"]), huge)
    with pytest.raises(ValidationError, match="one column for each"):
        DistributionsSpec(columns=["a", "b"], model_columns=["c"])


@pytest.mark.parametrize(
    ("values", "message"), [(["1", "dry"], "dry"), ([1, np.inf], "row 2"), ([1, 1e200], "row 2")]
)
def test_invalid_values_are_rejected(values, message):
    with pytest.raises(InputError, match=message):
        describe_values(values)


def test_missing_codes_apply_per_column():
    table = {"wind": [10, 20, 30, 999], "pressure": [990, 999, 1005, 1010]}
    result = distributions(table, columns=list(table), missing={"pressure": [], "*": [999]})
    assert [column.missing for column in result.columns] == [1, 0]


def test_float32_value_equal_to_threshold_does_not_exceed_it():
    rain = np.array([0, 0.2, 0.2, 3], np.float32)
    assert (
        describe_values(rain, event={"threshold": 0.2, "operator": ">"}).event_probability == 0.25
    )


def test_skipped_file_rows_are_noted(tmp_path):
    (tmp_path / "rain.csv").write_text("site,x\na,1\nb,2\nc,4\nTotal,7\n")
    assert "Total" in distributions(tmp_path / "rain.csv", columns=["x"]).notes[0]
