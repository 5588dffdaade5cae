"""The data model of an audit's result."""

from typing import Literal

from fanobound.schema import ErrorRate, Estimate, Result, ResultWithNotes
from fanobound.spec.leads import Lead
from fanobound.spec.limits import Limits
from fanobound.spec.scores import Scorecard, SignalAndDispersion
from fanobound.spec.target import Target

Verdict = Literal["near_limit", "skilful", "improvable", "no_skill", "beats_limit", "inconclusive"]
Action = Literal[
    "move_threshold", "recalibrate", "change_model", "add_observable", "add_data", "check_inputs"
]
Reference = Literal["persistence", "climatology", "seasonal_naive"]
GateStatus = Literal["pass", "fail", "inconclusive"]


class Decomposition(Result):
    """Parts that add up to a model's error: `irreducible` + `model`."""

    initial_conditions: float | None = None
    """Needs `full_state`."""
    unobserved: float | None = None
    """Needs `full_state`."""
    irreducible: float | None = None
    """`initial_conditions` + `unobserved`."""
    model: float | None = None


class Coverage(Result):
    """The fractions of the pairs that were due, on the model's own schedule, that it forecast."""

    pairs: float | None = None
    events: float | None = None
    quiet: float | None = None
    unmatched: float | None = None
    """The share of its forecasts whose time or series is not among the outcomes'."""


class Episode(Result):
    """One run of events, with the time from its first alert to its onset."""

    series: str | None = None
    onset: float | str
    """A number, or an ISO 8601 time."""
    warning: Lead | None = None


class Alarms(Result):
    """The episodes that were warned of. Only an alert that was issued before the onset counts."""

    episodes: int
    """Those whose onset some scored pair could have covered."""
    caught: int
    caught_share: Estimate
    median_warning: Lead | None = None
    """From the first alert that covered an onset, to that onset."""
    false_alarms: int
    """Runs of alerts that cover no event."""
    false_alarm_every: Lead | None = None
    """The mean time between them, in one series."""
    time_in_alert: float
    """The share of the pairs that are alerts."""
    chance_share: float | None = None
    """The share that the same alerts would catch if they were shifted at random in time."""
    challenger_share: Estimate = Estimate()
    """The share that the challenger catches with no more time in alert."""
    missed: list[Episode] = []
    """The first 1,000."""
    warned: list[Episode] = []
    """The first 1,000 that were caught. Given for a horizon's models, not for its groups'."""


class Baseline(Scorecard):
    """The scores of a reference forecast."""

    name: Reference
    error: ErrorRate
    alarms: Alarms | None = None
    block_errors: list[float] = []
    """The summed cost of its errors in each of the horizon's `blocks`."""


class Ignorance(Result):
    """A probability forecast's log score, split in two, in bits."""

    unknowable: Estimate
    """What the observables cannot tell: their conditional entropy at equal costs."""
    relative_entropy: Estimate
    """What the model loses against the true conditional probability."""


class Comparison(Result):
    """A paired comparison with another model."""

    other: str
    difference: ErrorRate
    """This model's error minus the other's, on the same blocks."""
    brier: Estimate | None = None
    """Its Brier score minus the other's, where both give probabilities or alerts."""
    scores: dict[str, Estimate] = {}
    """With a target, each of its scores minus the other's."""


class Blend(Result):
    """A weighted mean of the models' forecasts that surely beats the best of them."""

    weights: dict[str, float]
    error: ErrorRate
    """Out of sample: each block is scored with weights that were fitted to others."""
    gain: Estimate
    """The fraction of the best model's error that it removes."""


class Trace(Result):
    """The newest scored pairs of one series of a target, for a chart over time."""

    series: str | None = None
    times: list[float | str]
    outcomes: list[float]
    challenger: list[float]
    models: dict[str, list[float]]
    """Each model's value or median."""


class NextStep(Result):
    """The cheapest action that removes most of a model's removable error."""

    action: Action
    text: str


class BacktestResult(Result):
    """A model against a challenger that was fitted only to rows before those that it forecast."""

    start: float | str
    """The first valid time that was tested."""
    pairs: int
    gain: ErrorRate
    """The model's error minus that challenger's, on the same blocks."""
    agrees: bool
    """Whether the gain is surely positive and above the tolerance, or at least half the
    cross-validated one."""


class ModelResult(Scorecard):
    """The scores of one model, and the conclusions about it."""

    name: str
    verdict: Verdict
    explanation: str
    headroom: Estimate = Estimate()
    """The fraction of its error that a better model could remove."""
    next_step: NextStep | None = None
    doubt: str | None = None
    """Why even the model's own error cannot be relied on. No gate passes with one."""
    doubt_code: str | None = None
    doubt_field: str | None = None
    """The code of the doubt, and the path of the request field that it concerns."""
    coverage: Coverage
    alert_above: float | None = None
    """The probability or score above which the model was taken to alert."""
    error: ErrorRate = ErrorRate()
    skill: Estimate = Estimate()
    """1 − its error / the reference's error."""
    reference: Reference | None = None
    """The better of the two forecasts that cost nothing."""
    alarms: Alarms | None = None
    """Null at horizon 0, where no alert comes before its outcome."""
    excess: ErrorRate = ErrorRate()
    """The error minus the observables' minimum error."""
    behind_challenger: ErrorRate = ErrorRate()
    """The error minus the challenger's, on the same blocks."""
    backtest: BacktestResult | None = None
    """Null where none was needed, or the rows have no order in time or too short a past."""
    degradation: ErrorRate | None = None
    """With a `period`: how much further it trails the challenger there than before it. Without
    observables, the reference."""
    comparisons: list[Comparison] = []
    decomposition: Decomposition = Decomposition()
    fano_decomposition: Decomposition = Decomposition()
    ignorance: Ignorance | None = None
    gaussian: SignalAndDispersion | None = None
    block_errors: list[float] = []
    """The summed cost of its errors in each of the horizon's `blocks`."""


class BlockCounts(Result):
    """The blocks of time that were resampled, kept so that a later audit can be paired."""

    fingerprint: str
    """Equal in two audits whose pairs have the same times and outcomes."""
    pairs: list[int]
    events: list[int]


class Advice(Result):
    """One change that was tried, and its measured gain."""

    action: Literal[Action, "add_history"]
    text: str
    gain: ErrorRate
    """The error that it would remove, measured out of sample."""
    recommended: bool
    """Whether the gain is real, allowing for the number of things that were tried."""
    model: str | None = None
    alert_above: float | None = None
    lags: list[Lead] = []
    column: str | None = None


class FeatureImportance(Result):
    """The drop-column importance of one observable."""

    column: str
    gain: ErrorRate
    """The error that this observable removes, given the others."""


class HorizonResult(Result):
    """The result for one event at one horizon, in all groups or in one."""

    horizon: Lead
    """Pooled leads are written as in `1d to 3d`."""
    event: str | None = None
    """The event's name, if it has one."""
    pairs: int
    """Those that were scored."""
    start: float | str | None = None
    end: float | str | None = None
    """The first and last valid times that were scored."""
    taught_pairs: int | None = None
    """Those that the challenger learned from."""
    outcomes_after_forecasts: int = 0
    """How many more pairs there would be if the models had gone on to the last outcome."""
    pairs_without_guidance: int = 0
    events: int = 0
    episodes: int = 0
    """Runs of consecutive events. Above lead 0, those whose onset a scored pair could cover."""
    dropped: dict[str, int]
    """Outcomes that made no pair, by cause."""
    base_rate: float | None = None
    trivial_error: float | None = None
    """The error of never or always alerting, whichever is lower. For a target, that of the best
    naive forecast."""
    observed: Limits
    full_state: Limits | None = None
    models: list[ModelResult] = []
    baselines: list[Baseline] = []
    challenger_skill: Estimate = Estimate()
    """1 − the challenger's error / climatology's."""
    challenger_alarms: Alarms | None = None
    """With models, the challenger's alarms at its own threshold."""
    beats_climatology: bool | None = None
    """Whether the challenger, or a model that is in no doubt, surely does."""
    advice: list[Advice] = []
    worth: list[FeatureImportance] = []
    blend: Blend | None = None
    trace: Trace | None = None
    blocks: BlockCounts | None = None
    group: dict[str, str] | None = None
    """In an entry of `groups`, the values of the `group_by` columns."""
    groups: list["HorizonResult"] = []

    def model(self, name: str | None) -> ModelResult | None:
        """Return the result of the model called `name`, if it has one here."""
        return next((model for model in self.models if model.name == name), None)


class Threshold(Result):
    """The value at which a quantity becomes an event."""

    value: float
    series: str | None = None
    """Null where one threshold serves every series."""
    event: str | None = None


class DataUsed(Result):
    """One table that the audit read."""

    dataset: str | None
    sha256: str | None
    rows: int


class GateCheck(Result):
    """The outcome of one rule for one model at one horizon."""

    rule: str
    """A field of the gate, such as `min_skill` or `scores.hit_rate`."""
    horizon: Lead
    event: str | None = None
    group: dict[str, str] | None = None
    """A group is listed only where it breaks a rule."""
    model: str | None
    outcome: GateStatus
    reason: str

    @property
    def where(self) -> str:
        """The horizon, with the event and the group if there are any."""
        group = ", ".join(f"{column}={value}" for column, value in (self.group or {}).items())
        return (
            f"{self.horizon}{f' for {self.event}' if self.event else ''}{group and f' in {group}'}"
        )


class GateResult(Result):
    """The overall outcome of a gate, with all its checks."""

    outcome: GateStatus
    reason: str
    checks: list[GateCheck]


class AuditResultData(ResultWithNotes):
    """What an audit found, for each event and horizon."""

    version: str
    entropy_unit: Literal["bits"] = "bits"
    data: list[DataUsed]
    event: str
    """The event, or each of them, in words."""
    target: Target | None = None
    """The quantity, if the audit is of one. Errors are then mean losses in its units."""
    thresholds: list[Threshold]
    observables: list[str] | None
    guidance: list[str] = []
    """With neither of these, the limits are those of the models' own forecasts."""
    known_ahead: list[str] = []
    history: list[Lead]
    whole_past: bool = False
    """True if the limits assume the inputs' whole past, the calendar and the series. False if they
    assume the present and the lags in `history`."""
    delay: Lead | dict[str, Lead] | None = None
    loss: str = "cost"
    miss_cost: float
    confidence: float
    tolerance: float
    seed: int
    tags: dict[str, str] = {}
    horizons: list[HorizonResult]
    best_lead: Lead | None = None
    """The horizon at which the normalized Fano bound is lowest."""
    predictability_horizon: Lead | None = None
    """The last horizon at which the challenger or a model surely beats climatology."""
    predictability: str | None = None
    """The two fields above, in words."""
    challenger_id: str | None = None
    """With `save_challenger` on a service, the stored challenger. If null, a note says why."""
    challenger_dataset: str | None = None
    """With `save_challenger`, the dataset of the challenger's out-of-sample forecasts."""
    gate: GateResult | None = None

    def get_sample_size(self, horizon: HorizonResult) -> int:
        """Return the independent outcomes of `horizon`: its episodes, or its pairs for a target."""
        return horizon.pairs if self.target else horizon.episodes

    @property
    def has_inputs(self) -> bool:
        """Whether the limits are those of named inputs, and not of the models' own forecasts."""
        return bool(self.observables or self.known_ahead or self.guidance)
