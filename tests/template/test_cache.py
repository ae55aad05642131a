import os
import sys

import pytest

from esm_constructs.template.cache import assembly_of
from tests.harness import write

# Stands in for a CDK app. Each of its inputs ends up in the assembly.
APP = """
    import os, pathlib, sys
    sys.path.append("../library")
    import shared
    out = pathlib.Path(os.environ["CDK_OUTDIR"])
    (out / "manifest.json").write_text("{}")
    inputs = shared.WORD, open("../setting").read(), os.getenv("STAGE"), [
        os.path.exists(each) for each in ("flag", ".flag", "../flag")
    ]
    (out / "inputs").write_text(repr((inputs, os.environ["CDK_CONTEXT_JSON"])))
"""


@pytest.fixture
def synth(tmp_path):
    write(tmp_path / "app/cdk.json", {"app": "python3 app.py"})
    write(tmp_path / "app/app.py", APP)
    write(tmp_path / "library/shared.py", "WORD = 1")
    write(tmp_path / "setting", "a")
    (tmp_path / "cache").mkdir()
    return lambda: assembly_of(tmp_path / "app", tmp_path / "cache")


def test_with_no_change_to_the_app_nothing_is_run(synth, tmp_path, monkeypatch):
    first = synth()
    write(tmp_path / "app/test_new.py", "")
    monkeypatch.setattr("subprocess.run", None)
    assert synth() == first


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("library/shared.py", "WORD = 22"),
        ("setting", "b"),
        ("app/flag", ""),
        ("app/.flag", ""),
        ("flag", ""),
        ("app/cdk.context.json", '{"new": 1}'),
        ("app/cdk.json", '{"app": "python3 app.py", "context": {"new": 1}}'),
    ],
)
def test_a_changed_file_is_never_missed_even_with_its_old_time(synth, tmp_path, file, text):
    before, time_ns = (synth() / "inputs").read_text(), (tmp_path / "setting").stat().st_mtime_ns
    os.utime(write(tmp_path / file, text), ns=(time_ns, time_ns))
    assert (synth() / "inputs").read_text() != before


def test_nor_is_a_variable_or_a_new_package(synth, tmp_path, monkeypatch):
    first = synth()
    write(tmp_path / "library/another.py", "")
    second = synth()
    monkeypatch.setenv("STAGE", "prod")
    assert len({first, second, synth()}) == 3


def test_nor_is_what_node_reads(synth, tmp_path):
    write(tmp_path / "app/cdk.json", {"app": "node app.js"})
    script = (
        "fs.writeFileSync(`${process.env.CDK_OUTDIR}/manifest.json`, fs.readFileSync('../setting'))"
    )
    write(tmp_path / "app/app.js", f"const fs = require('fs'); {script}")
    assert synth() == synth()
    write(tmp_path / "setting", "b")
    assert (synth() / "manifest.json").read_text() == "b"


def test_an_app_that_runs_another_program_is_not_trusted(synth, tmp_path):
    write(tmp_path / "library/shared.py", f"import os; WORD = os.system('{sys.executable} -V')")
    assert synth() != synth()
