"""An audit's result as Python users get it. Light to import, for the client."""

from typing import TYPE_CHECKING, Any

from fanobound.spec.result import AuditResultData

if TYPE_CHECKING:
    import pyarrow as pa

    from fanobound.forecaster.challenger import SavedChallenger


class AuditResult(AuditResultData):
    """What an audit found. In a notebook, it shows itself as the report."""

    _challenger_forecasts: "pa.Table | None" = None
    _challenger: "SavedChallenger | None" = None

    @property
    def challenger(self) -> "SavedChallenger | None":
        """With `save_challenger` in `fanobound.audit`, the forecaster; else a note says why not."""
        return self._challenger

    @property
    def challenger_forecasts(self) -> "pa.Table | None":
        """With `save_challenger` in `fanobound.audit`, its out-of-sample forecasts."""
        return self._challenger_forecasts

    def to_table(self) -> "pa.Table":
        """One row for each figure."""
        from fanobound.report.tidy import build_tidy_table

        return build_tidy_table(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from fanobound.report.notebook import build_mime_bundle

        return build_mime_bundle(self)
