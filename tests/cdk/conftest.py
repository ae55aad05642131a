import aws_cdk as cdk
import pytest

from tests.cdk.harness import function


@pytest.fixture
def stack(tmp_path):
    return cdk.Stack(cdk.App(outdir=str(tmp_path / "cdk.out")), "Stack")


@pytest.fixture
def fn(stack):
    return function(stack)
