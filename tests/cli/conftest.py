import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from entrofit.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def cause(self):
        assert (self.status, self.out) == (2, "")
        last = self.err.splitlines()[-1]
        assert last.startswith("Error: ")
        return last


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in a folder that holds copies of the examples."""
    for example in EXAMPLES.glob("*.csv"):
        (tmp_path / example.name).write_bytes(example.read_bytes())
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        try:
            main([*command.split(), *more])
            status = 0
        except SystemExit as exit:
            status = exit.code
        return Done(status, *capsys.readouterr())

    return run
