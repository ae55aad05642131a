import subprocess
import sys

import pytest

from esm_constructs.errors import TemplateError
from esm_constructs.template.synth import synthesize
from tests.harness import ROOT, write


def test_fails_plainly_without_node(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TemplateError, match=r"AWS CDK needs Node\.js"):
        synthesize(ROOT, tmp_path)
    importing = [sys.executable, "-c", "from esm_constructs import SqsMapping"]
    assert "AWS CDK needs Node.js" in subprocess.run(importing, capture_output=True).stderr.decode()


def test_fails_with_the_apps_own_line_and_error(tmp_path):
    app = write(tmp_path / "app.py", "ready = False\nraise KeyError('stage')")
    with pytest.raises(TemplateError, match=r"(?s)app\.py\", line 2.*KeyError: 'stage'"):
        synthesize(app, tmp_path / "out")


def test_fails_when_the_app_never_synthesizes(tmp_path):
    with pytest.raises(TemplateError, match=r"End it with `app\.synth\(\)`"):
        synthesize(write(tmp_path / "app.py", ""), tmp_path / "out")
