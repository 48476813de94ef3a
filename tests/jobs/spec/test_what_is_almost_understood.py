import pytest

from jobdeck.errors import InputError
from jobs.spec import template_drafts
from jobs.spec.submission import ReadContext
from jobs.spec.templates import read_template
from portal.text import yaml
from tests.helpers import from_file, job_file, job_manifest, pod_spec


def fate(text):
    notes = from_file(text).notes
    return "refused" if notes.blockers else "warned" if notes.warnings else "runs"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("train --lr ${lr}", "refused"),
        ('train --lr="${lr}"', "refused"),
        ("train lr=${lr}", "refused"),
        ("train lr=1 \\\n  lr=2 ${lr}", "refused"),
        ("lr=${lr} train", "refused"),
        ("cat <<A\n${lr}\nA", "refused"),
        ("train --lr ${LR}", "warned"),
        ("train 'dir=${output_dir}'", "warned"),
        ("cat <<'A'\n${lr}\nA", "warned"),
        ("echo ${HOME} ${JOBDECK_INDEX} ${LD_LIBRARY_PATH} ${https_proxy} ${lr:-} $lr", "runs"),
        ("echo ${stage} ${TOKEN}", "runs"),
        ("true # ${lr}\necho \\${lr}", "runs"),
        ('a="x y" b=$(date); echo ${a} ${b}', "runs"),
        ("for i in 1 2; do n=${i}; echo ${n}; done", "runs"),
        ("for ((i=0; i<2; i++)); do echo ${i}; done", "runs"),
        ("ls | while IFS=, read -r a b; do echo ${a}${b}; done", "runs"),
        ("f() { local -r x=1; export y=2; echo ${x} ${y}; }", "runs"),
        (": ${lr:=1}; printf -v n %s 1; echo ${lr} ${n}", "runs"),
    ],
)
def test_a_placeholder_without_a_value_is_told_from_a_variable(script, expected):
    variables = {"stage": "a", "TOKEN": "b"}
    assert fate(job_file(script, env_vars=variables)) == expected
    pod = pod_spec(script)
    pod["containers"][0]["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    assert fate(yaml.dump(job_manifest(pod))) == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"env_vars": {"LR": "${lr}"}}, "refused"),
        ({"env_vars": {"lr": "${lr}"}}, "refused"),
        ({"env_vars": {"PATH": "${PATH}:/opt/bin", "root": "/r", "DATA": "${root}/d"}}, "runs"),
        ({"files": {"a.js": "`${name}`"}}, "runs"),
    ],
)
def test_so_it_is_in_variables_and_files(keys, expected):
    assert fate(job_file(**keys)) == expected


def test_importing_a_job_file_makes_its_placeholders_parameters():
    template = template_drafts.draft("entrypoint: for i in 1; do train ${i} --lr ${lr} ${HOME}; done", "Train", {})
    assert list(read_template(template).parameters) == ["lr"]
    assert template_drafts.check(template, ReadContext()) == []


@pytest.mark.parametrize("key", ["depends_on", "dependsOn", "run_after", "schedule", "outputs", "enabled", "matrix"])
def test_a_key_that_would_change_when_or_whether_a_job_runs_is_refused(key):
    with pytest.raises(InputError, match=f"line 2: {key}: Jobdeck does not honour this key"):
        from_file(f"entrypoint: x\n{key}: y")


@pytest.mark.parametrize(
    ("parameter", "words"),
    [
        ("{type: integer, required: true, min: 10, max: 5}", "more than its max"),
        ("{type: number, min: 1, max: 0.5}", "more than its max"),
        ("{type: integer, required: true, min: 0.5}", "whole numbers"),
        ("{type: integer, required: true, max: 1e3}", "whole numbers"),
        ("{type: number, required: true, min: 1e5000}", "No value fits"),
        ("{type: choice, required: true, choices: [' a']}", "No value fits"),
    ],
)
def test_a_parameter_that_no_value_fits_is_refused(parameter, words):
    with pytest.raises(InputError, match=words):
        template_drafts.check(f"parameters:\n  n: {parameter}\nentrypoint: echo ${{n}}", ReadContext())


def test_a_no_break_space_in_a_command_is_pointed_out():
    assert "no-break space" in from_file(job_file("python\xa0main.py")).warnings[0]


@pytest.mark.parametrize(
    ("script", "is_refused"),
    [
        ("train --b ${batch-size}", True),
        ('train "${model.lr}"', True),
        ("train '${model.lr}' ${batch:-size} ${HOME-none} ${n-1}", False),
        ("mode=a; train ${mode-fast}", False),
    ],
)
def test_a_name_that_no_placeholder_can_have_is_not_left_to_the_shell(script, is_refused):
    blockers = from_file(job_file(script)).notes.blockers
    assert ["is not a placeholder" in message for _, message in blockers] == [True] * is_refused


@pytest.mark.parametrize("key", ["steps", "replicas", "trigger"])
def test_a_key_that_would_run_more_or_later_is_refused(key):
    with pytest.raises(InputError, match="does not honour this key"):
        from_file(job_file(**{key: "2"}))
