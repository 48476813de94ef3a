import pytest

from jobdeck.errors import InputError
from jobs.spec import template_drafts, templates
from jobs.spec.parameters import Parameter
from jobs.spec.submission import Inputs, ReadContext, read
from jobs.spec.templates import gallery, read_template
from tests.helpers import ROOT, from_file, from_template

CONDITIONAL = """
parameters:
  loud: {type: boolean}
  volume: {type: integer, default: 11, when: {loud: yes}}
  note: {default: hello}
entrypoint: play ${volume}
env_vars: {VOLUME: ${volume}, NOTE: ${note}}
"""


@pytest.mark.parametrize(
    ("parameter", "good", "parsed", "bad"),
    [
        ({"type": "text", "required": True}, " 007 ", " 007 ", " "),
        ({"type": "multiline"}, "a\nb\n", "a\nb\n", "\0"),
        ({"type": "integer", "min": 1, "max": 9}, "007", "007", "10"),
        ({"type": "integer"}, "-3", "-3", "1.5"),
        ({"type": "number", "min": 0}, "1.10", "1.10", "-1e-3"),
        ({"type": "number"}, "1e-4", "1e-4", "nan"),
        ({"type": "boolean"}, "No", "false", "perhaps"),
        ({"type": "choice", "choices": ["no", "1.10"]}, "1.10", "1.10", "1.1"),
        ({"type": "quantity"}, "8Gi", "8Gi", "8GB"),
        ({"type": "duration"}, "1h30m", "1h30m", "soon"),
        ({"type": "image"}, "python:3.10", "python:3.10", "<your image>"),
        ({"type": "pairs"}, "A=b,c=d\nE=", {"A": "b,c=d", "E": ""}, "no equals"),
    ],
)
def test_each_type_keeps_a_good_value_as_typed_and_refuses_a_bad_one(parameter, good, parsed, bad):
    assert Parameter(**parameter).parse(good) == parsed
    with pytest.raises(ValueError):
        Parameter(**parameter).parse(bad)


def test_a_hidden_parameter_has_no_value_and_an_empty_one_stays_empty():
    assert from_file(CONDITIONAL, values={"note": ""}).spec.env == {"NOTE": ""}
    assert from_file(CONDITIONAL, values={"loud": "true"}).spec.entrypoint == "play 11"
    with pytest.raises(InputError, match="volume: This applies only when loud is yes"):
        from_file(CONDITIONAL, values={"volume": "3"})
    with pytest.raises(InputError, match="lodu: There is no such parameter"):
        from_file(CONDITIONAL, values={"lodu": "true"})


def test_the_ray_cpu_template_quiets_ray_unless_overridden():
    env = from_template("ray-cpu", {"env": "REPORTER_UPDATE_INTERVAL_MS=5", "task_memory_mib": "200"}).spec.env
    assert env == {
        "RAY_SCHEDULER_EVENTS": "0",
        "REPORTER_UPDATE_INTERVAL_MS": "5",
        "RAY_task_events_report_interval_ms": "60000",
        "TASK_MEMORY_MIB": "200",
    }
    by_machine = from_template(
        "ray-cpu", {"sized_by": "instance type", "workers": "9", "least_workers": "3"}
    ).spec.groups[1]
    assert (by_machine.shape.cpu, by_machine.min_count, by_machine.count) == (8000, 3, 9)


def test_a_template_has_a_compute_config_per_cluster():
    text = "entrypoint: x\ncompute_config: {worker_nodes: [{name: usual}]}\n"
    text += "compute_configs:\n  gke: {worker_nodes: [{name: special}]}"
    assert [read(text, Inputs(), ReadContext(cluster))[0].spec.groups[1].name for cluster in ("gke", "eks")] == [
        "special",
        "usual",
    ]


@pytest.mark.parametrize("name", gallery())
def test_the_built_in_templates_pass_their_own_check(name):
    assert template_drafts.check(gallery()[name], ReadContext()) == []


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("parameters:\n  a: {type: colour}\nentrypoint: x", 2, "'text'"),
        ("parameters:\n  a: {type: integer, default: 0, min: 1}\nentrypoint: x", 2, "Its default is not allowed"),
        ("parameters:\n  a: {type: choice}\nentrypoint: x", 2, "needs choices"),
        ("parameters:\n  a: {when: {b: 1}}\nentrypoint: x", 2, "needs a parameter b above it"),
        ("parameters:\n  a: {default: many}\nentrypoint: x\nmax_retries: ${a}", 2, "whole number"),
        ("title: t\nentrypoint: x\nimage_uri: ${image}", 3, "Add image under parameters"),
        ("title: t\nentrypoint: x\ncompute_configs:\n  gke:\n    worker_nodes: 3", 5, "Expected a list"),
    ],
)
def test_a_templates_error_names_its_line(text, line, words):
    with pytest.raises(InputError) as refusal:
        template_drafts.check(text, ReadContext())
    assert [each.line for each in refusal.value.problems if words in each.message] == [line], refusal.value


@pytest.mark.parametrize("example", ["batch-job", "ray-small-job"])
def test_a_job_file_becomes_a_template_that_gives_the_same_job(example):
    text = (ROOT / "examples" / f"{example}.yaml").read_text()
    template = template_drafts.draft(text, "Mine", {})
    assert list(read_template(template).parameters) == ["entrypoint", "image", "workers"]
    assert template_drafts.check(template, ReadContext()) == []
    assert from_file(template).spec == from_file(text).spec
    assert from_file(template, values={"workers": "7"}).spec.smallest.groups[-1].count == 7


def test_a_misspelt_placeholder_in_the_entrypoint_is_pointed_out():
    with pytest.raises(InputError, match=r"line 2: entrypoint: There is no parameter widht\. Did you mean width"):
        template_drafts.check("parameters: {width: {}}\nentrypoint: echo ${widht} ${HOME}", ReadContext())


def test_a_built_in_template_needs_no_number_and_follows_those_that_have_one(tmp_path, monkeypatch):
    for name in ("race", "deep-speed", "2-ray-cpu", "1-shell"):
        (tmp_path / f"{name}.yaml").touch()
    monkeypatch.setattr(templates, "GALLERY_DIR", tmp_path)
    assert list(gallery.__wrapped__()) == ["shell", "ray-cpu", "deep-speed", "race"]
