import pytest

from fanobound.tables.convert import convert_to_parquet
from fanobound.tables.options import ReadLimits, ReadOptions
from fanobound.tables.table import Table


class ReadResult(dict):
    """A file's columns as lists, with the attributes `table` and `reading`."""


@pytest.fixture
def read_file(tmp_path):
    """Return a function that converts `content` (text, bytes or a writer) to a `ReadResult`."""

    def convert_content(content, name="upload", limits=None, **options):
        source, target = tmp_path / "source", tmp_path / "target.parquet"
        if callable(content):
            content(source)
        else:
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        target.unlink(missing_ok=True)
        try:
            reading = convert_to_parquet(
                source,
                target,
                name=name,
                options=ReadOptions(**options),
                limits=ReadLimits(**limits or {}),
            )
        except ValueError as error:
            assert list(tmp_path.iterdir()) == [source]
            assert str(tmp_path) not in str(error)
            assert getattr(error, "code", None) != "invalid_input"
            raise
        table = Table.from_parquet(target)
        result = ReadResult(
            {name: table.read_column(name).to_pylist() for name in table.schema.names}
        )
        result.table, result.reading = table, reading
        return result

    return convert_content


@pytest.fixture
def small_blocks(monkeypatch):
    """Shrink the block size, so that a short file is read in several blocks."""
    monkeypatch.setattr("fanobound.tables.delimited.BLOCK_BYTES", 1)
    monkeypatch.setattr("fanobound.tables.json_documents.BLOCK_BYTES", 2000)
