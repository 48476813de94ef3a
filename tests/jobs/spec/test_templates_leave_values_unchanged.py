import json

import pytest

from jobdeck.errors import InputError
from jobs.spec.templates import gallery, read_template
from portal.text import yaml
from tests.helpers import from_file, from_template

AWKWARD = ["a,b=c", "007", "no", "1.10", 'it\'s "quoted"', "two\nlines", "$(id) `id` $HOME \\", "${value}", "", "*"]


@pytest.mark.parametrize("value", AWKWARD)
def test_a_value_arrives_unchanged(value):
    text = "entrypoint: x\nenv_vars:\n  WHOLE: ${value}\n  PART: <${value}>"
    assert from_file(text, values={"value": value}).spec.env == {"WHOLE": value, "PART": f"<{value}>"}


@pytest.mark.parametrize("name", gallery())
def test_a_templates_job_file_gives_the_same_job(name):
    has_env = "env" in read_template(gallery()[name]).parameters
    made = from_template(name, {"env": "ZIP=007\nLIST=a,b=c\nWORD=a$HOME"} if has_env else {})
    assert from_file(yaml.dump(json.loads(made.filled))).spec == made.spec
    assert not has_env or made.spec.env.items() >= {"ZIP": "007", "LIST": "a,b=c", "WORD": "a$HOME"}.items()
    assert made.warnings == []


def test_a_command_is_not_searched_for_placeholders():
    assert from_template("shell", {"command": "echo ${name} && true"}).spec.entrypoint == "echo ${name} && true"


def test_zero_and_empty_values_beat_the_defaults():
    spec = from_template("ray", {"workers": "0", "script": ""}).spec
    assert (spec.pod_count, spec.files) == (1, {})


def test_every_problem_names_its_parameter():
    values = {"script": "x" * 10**6, "pods": "two", "memory": "1GB", "env": "1=2"}
    with pytest.raises(InputError) as refusal:
        from_template("python", values)
    assert sorted(problem.field for problem in refusal.value.problems) == sorted(values)
