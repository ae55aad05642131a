"""The manual's examples, run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import ROOT, write

BLOCK = re.compile(r"(?:<!-- (\w+):? ?(.*?) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def follow(page, folder):
    """Writes each block marked `file: NAME`, and runs each marked `run`. Returns how many ran."""
    ran = 0
    for mark, detail, _, text in BLOCK.findall(page.read_text()):
        if mark == "file":
            write(folder / detail, text)
        elif mark == "run":
            command, *shown = text.splitlines()
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
            done = subprocess.run(command[2:], shell=True, capture_output=True, **options)
            output = done.stdout + done.stderr
            assert bool(done.returncode) == (detail == "fails"), output
            assert [line for line in shown if line.removesuffix("...") not in output] == [], output
            ran += 1
    return ran


@pytest.mark.parametrize("page", ["docs/idempotency.md"])
def test_a_guide_can_be_followed(page, tmp_path):
    assert follow(ROOT / page, tmp_path)
