"""`fanobound demo`: a first audit that needs no data."""

from fanobound.report.progress import progress_bar
from fanobound_api.cli.check import HtmlOption
from fanobound_api.cli.terminal import print_message, print_result


def run_demo(html: HtmlOption = None) -> None:
    """Audit the paper's logistic model of the Rössler system."""
    from fanobound.local import audit
    from fanobound.systems.generators import rossler
    from fanobound_api.cli import outputs

    outputs.prepare_paths([html], inputs=[])
    print_message(
        "Forecasting the spikes of the Rössler system's third variable, from that variable alone."
    )
    with progress_bar("Simulating") as progress:
        reference = rossler(
            duration=20_000, step=0.05, horizons=[0.05, 0.1, 0.15, 0.2], progress=progress
        )
    with progress_bar("Auditing") as progress:
        result = audit(reference.table, reference.audit, advice=True, progress=progress)
    outputs.write_result(result, "the Rössler system", html=html)
    print_result(result)
    print_message(
        f"\nThe report is in {html}." if html else "\nAdd --html report.html for the full report."
    )
