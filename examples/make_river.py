"""Writes river.csv, which is also the example that the service offers in the browser."""

from pathlib import Path

from fanobound.systems.river import generate_csv

Path(__file__).with_name("river.csv").write_text(generate_csv())
