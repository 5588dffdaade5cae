import pytest

from fanobound import AuditSpec, InputError, read_spec

SPEC_FILES = {
    "spec.json": '{"event": {"column": "é"}, "observables": ["x"], "horizons": [0]}',
    "spec.yaml": "event: {column: é}\nobservables: [x]\nhorizons: [0]",
    "SPEC.YML": "\ufeffevent:\r\n  column: é\r\nobservables: x\r\nhorizons: 0",
    "spec.toml": 'observables = ["x"]\nhorizons = [0]\n[event]\ncolumn = "é"',
}


def write_and_read(directory, name, text):
    (directory / name).write_bytes(text.encode())
    return read_spec(directory / name)


@pytest.mark.parametrize("name", SPEC_FILES)
def test_all_formats_give_same_spec(tmp_path, name):
    expected = AuditSpec(event={"column": "é"}, observables=["x"], horizons=[0])
    assert write_and_read(tmp_path, name, SPEC_FILES[name]) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ini", "", "must end in"),
        ("a.yaml", "", "named fields"),
        ("a.yaml", "event: [", "cannot be read"),
        ("a.yaml", "!!python/tuple [1]", "cannot be read"),
        ("a.yaml", "gate: {min_skill: 1}\ngate: {min_skill: 0}", "'gate' is given twice"),
        ("a.json", '{"gate": {"min_skill": 1, "min_skill": 0}}', "'min_skill' is given twice"),
        ("a.json", "[" * 5000, "cannot be read"),
        ("a.toml", 'dataset = "d"', "Leave dataset out"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_is_rejected_with_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        write_and_read(tmp_path, name, text)


def test_placeholder_error_has_path_of_first_placeholder(tmp_path):
    with pytest.raises(InputError, match=r"models\[0\]\.at, horizons") as raised:
        write_and_read(tmp_path, "a.yaml", "models: [{at: CHOOSE}]\nhorizons: CHOOSE")
    assert (raised.value.code, raised.value.field) == ("unresolved_placeholder", "models[0].at")


def test_yaml_anchors_share_fields_between_models(tmp_path):
    text = """
    event: {column: y}
    horizons: [0]
    models:
      - &first {name: a, column: a, kind: probability}
      - {<<: *first, name: b, column: b}
    """
    assert [m.column for m in write_and_read(tmp_path, "a.yaml", text).models] == ["a", "b"]


def test_yaml_keeps_codes_dates_and_words_as_strings(tmp_path):
    text = """
    event: {column: No, threshold: 0.5, within: yes}
    horizons: [0]
    models: [{name: a, column: a, kind: value, where: {site: 012, day: 2024-01-31, at: 12:30}}]
    """
    spec = write_and_read(tmp_path, "a.yaml", text)
    assert (spec.event.column, spec.event.within) == ("No", True)
    assert spec.models[0].where == {"site": "012", "day": "2024-01-31", "at": "12:30"}
