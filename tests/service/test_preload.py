"""Preloading logs its errors instead of raising them, so a stale module name would go unnoticed."""

import ast
from importlib.util import find_spec
from pathlib import Path


def test_preloaded_modules_exist():
    # Importing the module would run the whole warm-up.
    tree = ast.parse(Path(find_spec("fanobound.jobs.preload").origin).read_text())
    (names,) = (
        ast.literal_eval(node.value)
        for node in tree.body
        if isinstance(node, ast.Assign) and node.targets[0].id == "MODULES"
    )
    assert names
    assert [name for name in names if find_spec(name) is None] == []


def test_warm_up_succeeds(server):
    assert "Warming up failed" not in server.log
