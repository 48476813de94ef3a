import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from portal.cli.main import app
from portal.text import yaml

SCENARIOS = sorted(Path(__file__).parent.parent.glob("scenarios/*.yaml"))
TREE = "tree: {name: root, max: {cpu: 4}, children: [{name: a, min: {cpu: 2}}, {name: b, min: {cpu: 2}}]}\nsteps:\n"


def simulate(text, *options):
    return CliRunner().invoke(app, ["simulate", "-", *options], input=text)


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_simulate_gives_kueues_answer_at_every_step(path):
    scenario = yaml.load(path.read_text()).data
    expected = [{"running": step.pop("running")} for step in scenario["steps"]]
    assert json.loads(simulate(yaml.dump(scenario), "--json").stdout) == {"steps": expected}


def test_it_says_who_was_evicted_who_waits_and_who_was_refused():
    steps = [
        "submit: {name: a1, queue: a, pods: 4, cpu: 1}",
        "{submit: {name: b1, queue: b, cpu: 500m}, running: [a1]}",
        "submit: {name: b2, queue: b, cpu: 5}",
    ]
    assert simulate(TREE + "".join(f"- {step}\n" for step in steps)).stdout.splitlines()[1:7] == [
        "2. submit b1: running b1",
        "   The file expects a1.",
        "   a1 is evicted for b1.",
        "   a1 waits. The job needs 4 CPU, and the organisation has 3.5 of its 4 CPU free.",
        "3. submit b2: running b1",
        "   b2 is refused. The job needs 5 CPU, but the organisation may use at most 4 CPU.",
    ]


@pytest.mark.parametrize(("running", "status"), [("[x]", 0), ("[]", 1)])
def test_check_fails_when_a_step_is_not_as_expected(running, status):
    assert (
        simulate(TREE + f"- {{submit: {{name: x, queue: a, cpu: 1}}, running: {running}}}", "--check").exit_code
        == status
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            TREE + "- submit: {name: x, queue: root, cpu: 1}",
            "line 3: steps[0].submit.queue: The tree has no queue root",
        ),
        (TREE + "- submit: {name: x, queue: a, cpus: 1}", "“cpus” is not a resource"),
        (TREE + "- finish: x", "No job x was submitted"),
        (TREE + "- {}", "either submit or finish"),
        (TREE.replace("cpu: 4", "cpu: 3") + "- finish: x", "line 1: The departments in root are guaranteed 4 CPU"),
        (TREE.replace("name: b", "name: a") + "- finish: x", "Another department is named a"),
    ],
)
def test_a_wrong_scenario_is_refused_with_its_line(text, words):
    result = simulate(text)
    assert (result.exit_code, words in result.stderr) == (2, True), result.output
