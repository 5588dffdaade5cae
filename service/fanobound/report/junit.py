"""A gate's checks as JUnit XML, which CI systems show as tests."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fanobound.report.text import escape_control_characters
from fanobound.spec.result import GateResult

# An inconclusive check is an error: CI systems would count a skipped one as passed.
_TAGS = {"fail": "failure", "inconclusive": "error"}


def render_junit(gate: GateResult, notes: Sequence[str] = ()) -> str:
    """Return JUnit XML with one test case for each check of `gate`, each listing `notes`."""
    cases = [
        (c.model or "gate", f"{c.rule} at horizon {c.where}", c.outcome, c.reason)
        for c in gate.checks
    ] or [("gate", "gate", gate.outcome, gate.reason)]
    outcomes = [outcome for _, _, outcome, _ in cases]
    root = Element("testsuites")
    suite = SubElement(
        root,
        "testsuite",
        name="fanobound",
        tests=str(len(cases)),
        failures=str(outcomes.count("fail")),
        errors=str(outcomes.count("inconclusive")),
    )
    for model, name, outcome, reason in cases:
        case = SubElement(
            suite,
            "testcase",
            classname=escape_control_characters(model),
            name=escape_control_characters(name),
        )
        details = (
            {"type": outcome, "message": escape_control_characters(reason)}
            if outcome in _TAGS
            else {}
        )
        # Notes repeat in each case, since CI systems do not show suite-level output.
        text = "\n".join(
            map(escape_control_characters, [reason, *(f"Note: {note}" for note in notes)])
        )
        SubElement(case, _TAGS.get(outcome, "system-out"), details).text = text
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
