import pytest

from tests.harness import sqs_template, write

SENDS = """
    def test_{name}(esm):
        assert (esm.now_s, esm.records) == (0, [])
        esm.queue("Queue").send("x")
        esm.run_for(5)
"""
# Stands in for a CDK app: it writes an assembly, and counts its runs.
APP = """
    import json, os, pathlib, shutil
    out = pathlib.Path(os.environ["CDK_OUTDIR"])
    shutil.copy("template.json", out)
    stack = {"type": "aws:cloudformation:stack", "properties": {"templateFile": "template.json"}}
    (out / "manifest.json").write_text(json.dumps({"artifacts": {"Stack": stack}}))
    os.write(os.open(b"../runs", os.O_APPEND | os.O_CREAT | os.O_WRONLY), b"x")
"""


@pytest.fixture
def project(pytester):
    write(pytester.path / "template.json", sqs_template())
    pytester.makepyfile(test_two=SENDS.format(name="one") + SENDS.format(name="two"))
    return pytester


def test_the_app_is_synthesized_once_and_each_test_starts_afresh(project):
    write(project.path / "cdk.json", {"app": "python3 app.py"})
    write(project.path / "app.py", APP)
    for flags, runs in (([], "x"), ([], "x"), (["--esm-no-cache"], "xx")):
        project.runpytest(*flags).assert_outcomes(passed=2)
        assert (project.path.parent / "runs").read_text() == runs


def test_an_app_that_fails_is_shown_by_its_own_line(project):
    write(project.path / "cdk.json", {"app": "python3 app.py"})
    write(project.path / "app.py", "undefined_name")
    result = project.runpytest()
    result.assert_outcomes(errors=2)
    result.stdout.fnmatch_lines(['*app.py", line 1*', "NameError*"])


def test_an_ini_option_names_another_source(project):
    project.makeini("[pytest]\nesm_source = template.json")
    project.runpytest().assert_outcomes(passed=2)


def test_the_nearest_marker_wins(project):
    project.makepyfile(
        test_two="""
        import pytest
        pytestmark = pytest.mark.esm("template.json", durations={"Fn": 1})

        @pytest.mark.esm(durations={"Fn": 2})
        def test_it(esm):
            record = esm.queue("Queue").send("x")
            esm.run_until_idle()
            assert record.settled_s == 2

        @pytest.mark.esm(duration=2)
        def test_misspelt(esm): ...
        """
    )
    result = project.runpytest()
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["The esm marker has no option 'duration'*"])


def test_without_a_source_it_says_what_to_set(project):
    project.runpytest().stdout.fnmatch_lines(["*found no cdk.json*Set esm_source*"])


EXPLORED = """
    import pytest
    from esm_constructs.runtime import LostAck

    made = []

    @pytest.fixture(scope="module")
    def wide():
        made.append("wide")

    @pytest.fixture
    def queue(esm, tmp_path, wide):
        made.append("narrow")
        return esm.queue("Queue")

    @pytest.mark.esm("template.json", %s)
    def test_it(esm, queue):
        record = queue.send("x")
        esm.run_until_idle()
        assert %s

    def test_fixtures():
        assert made.count("wide") == 1 < made.count("narrow") or len(made) == 2
"""


def test_an_explored_test_gets_fresh_fixtures_and_is_reported_once(project):
    project.makepyfile(test_two=EXPLORED % ("explore=20", "record.fate == 'processed'"))
    project.runpytest().assert_outcomes(passed=2)


@pytest.mark.parametrize("marker", ["explore=20", "faults=[LostAck('Queue', record=1)]"])
def test_a_counterexample_is_told_and_its_line_replays_it(project, marker):
    project.makepyfile(test_two=EXPLORED % (marker, "record.receives == 1"))
    result = project.runpytest()
    result.assert_outcomes(passed=1, failed=1)
    story = ["*delivered again at 30 s.", "*faults=[[]LostAck('Queue', record=1)]"]
    timeline = ["*esm timeline*", "*fault: its acknowledgement was lost"]
    result.stdout.fnmatch_lines(["E*assert 2 == 1", *story * ("explore" in marker), *timeline])


@pytest.mark.parametrize(
    ("marker", "claim", "said"),
    [
        ("explore=20", "False", "E*assert False"),
        ("explore=True", "True", "*Give 1 or more*"),
        ("explore=20", "len(made) != 3", "NotDeterministic*"),
    ],
)
def test_an_exploration_that_cannot_start(project, marker, claim, said):
    project.makepyfile(test_two=EXPLORED % (marker, claim))
    result = project.runpytest("-k", "test_it")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([said])
