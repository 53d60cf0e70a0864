"""The examples as tests use them: as they are shipped, or in a copy with a few lines changed."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import statebound

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def copy(name, into, edits=None):
    """Copy an example's folder, and replace each text of `edits` in its machine files."""
    folder = shutil.copytree(EXAMPLES / name, into / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for old, new in (edits or {}).items():
        files = [file for file in folder.glob("*.yaml") if old in file.read_text()]
        assert files, f"the example {name} no longer says {old!r}"
        for file in files:
            file.write_text(file.read_text().replace(old, new))
    return folder


def load(folder, **scripts):
    """The machine of an example's folder, with the named script for each model alias."""
    models = {alias: f"script:{folder / 'scripts' / script}.yaml" for alias, script in scripts.items()}
    return statebound.load(folder / f"{folder.name}.yaml", models=models)


def sample(name, input):
    return json.loads((EXAMPLES / name / "inputs" / f"{input}.json").read_text())


def rows(database, query):
    """What an example's own system holds. One that was never used holds nothing."""
    if not database.exists():
        return []
    with closing(sqlite3.connect(database)) as connection:
        used = connection.execute("SELECT 1 FROM sqlite_schema").fetchall()
        return sorted(connection.execute(query)) if used else []
