"""Each script prints its value between angle brackets, in a real shell."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobdeck.errors import InputError
from jobs.spec.placeholders import fill
from portal.text import yaml
from tests.helpers import from_file, job_manifest, pod_spec
from tests.jobs.spec.manifests.places import rayjob, workflow

AWKWARD = ["a b", "", "*", 'it\'s "q"', "two\nlines", "$(id) `id` $HOME \\", "${value}", 'a\\"b\\`', "}) #", "$$"]
AWKWARD += ["{a,b}", '"{a,b}', "<({", "a\\\nb"]
SHELLS = [["sh"], ["bash"], *[["busybox", "sh"]] * bool(shutil.which("busybox"))]
SCRIPTS = [
    "printf '<%s>' ${value}",
    """sh -c 'printf "<%s>" ${value}'""",
    """/bin/sh -e -c 'printf %s "<${value}>"' name""",
    """bash -ec "printf '<%s>' ${value}" """,
    """sh -c "printf %s \\"<${value}>\\"" """,
    """sh -c "printf %s '<${value}>'" """,
    'printf "<%s>" "${value}"',
    "printf '<%s>' '${value}'",
    'printf %s "$(printf "<%s>" ${value})"',
    '# it\'s a comment, ${value}\nprintf "<%s>" ${value}',
    'x=`printf "<%s>" ${value}`; printf %s "$x"',
    "printf %s \"`printf '<%s>' '${value}'`\"",
    'printf %s "`printf "<%s>" "${value}"`"',
    'printf %s "$(case a in a) printf "<%s>" ${value};; esac)"',
    'x=${unset:-${value}}; printf "<%s>" "$x"',
    'A="<"; printf %s "$A${value}>"',
    ": $((1 << 2)) \\' it#s; printf '<%s>' ${value}",
    *(
        f"head -c -1 <<{marker}\n<${{value}}>\n{end}"
        for marker, end in [("EOF", "EOF"), ("'EOF'", "EOF"), ("END-X", "END-X"), ('"E F"', "E F"), ("E\\OF", "EOF")]
    ),
    "head -c -1 <<1.2 # it's\n<${value}>\n1.2",
    "head -c -1 <<EOF\n$(printf '<%s>' ${value})\nEOF",
    ": <<A <<'B'\nit's\nA\n\"\nB\nprintf '<%s>' ${value}",
    ": '<<A'\nprintf '<%s>' ${value}\n#\nA() { :; }",
]


def printed(script, shell=("sh",)):
    return subprocess.check_output([*shell, "-c", script]).decode()


def filled(script, value):
    return fill({"entrypoint": script}, {"value": value})["entrypoint"]


@pytest.mark.parametrize("shell", SHELLS, ids=" ".join)
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_value_arrives_unchanged_wherever_it_stands(script, shell):
    assert [printed(filled(script, value), shell) for value in AWKWARD] == [f"<{value}>" for value in AWKWARD]


@settings(max_examples=200)
@given(st.sampled_from(SCRIPTS), st.text("a \t\n'\"\\`$(){}#;<*,", max_size=8))
def test_so_does_any_mix_of_special_characters(script, value):
    assert printed(filled(script, value), ["bash"]) == f"<{value}>"


def test_so_it_does_in_bashs_own_quotes():
    script = "printf %s $'\\'<${value}>'"
    assert [printed(filled(script, value), ["bash"]) for value in AWKWARD] == [f"'<{value}>" for value in AWKWARD]


@pytest.mark.parametrize(
    ("script", "value", "words"),
    [
        ("cat <<END-X\n${value}\nEND-X", "a\nEND-X\nid", "would end its here-document"),
        ("cat <<-A\n${value}\nA", "a\n\tb", "starts with a tab"),
        ('echo "${unset:-${value}}"', "a}b", "can only have letters"),
        ("echo $((${value} + 1))", "a[$(id)]", "whole number"),
        ("echo `echo \\`echo ${value}\\``", "a", "backticks within backticks"),
    ],
)
def test_what_cannot_arrive_unchanged_is_refused(script, value, words):
    with pytest.raises(InputError, match=words):
        filled(script, value)


def container_of(fields, value):
    pod = pod_spec()
    pod["containers"][0] |= fields
    manifest = from_file(yaml.dump(job_manifest(pod)), values={"value": value}).spec.manifest.body
    return manifest["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["sh", "-c", "printf '<%s>' ${value}"]},
        {"command": ["/bin/bash", "-euo", "pipefail", "-c"], "args": ['printf "<%s>" "${value}"']},
        {"command": ["env", "bash"], "args": ["-ec", "printf '<%s>' '${value}'"]},
        {"command": ["sh", "-c", 'printf "<%s>" "$1"', "sh", "${value}"]},
        {"command": ["printf", "<%s>", "${value}"]},
    ],
)
def test_a_value_in_a_manifests_command_is_not_run(fields):
    for value in AWKWARD:
        container = container_of(fields, value)
        words = [word.replace("$$", "$") for word in container["command"] + container.get("args", [])]  # as the kubelet
        assert subprocess.check_output(words).decode() == f"<{value}>"


def test_a_script_that_is_only_a_placeholder_is_run():
    assert container_of({"command": ["sh", "-c", "${value}"]}, "echo a; echo b")["command"][2] == "echo a; echo b"


def test_a_rayjobs_entrypoint_and_an_argo_script_are_scripts_too():
    script, values = "printf '<%s>' ${value}", {"value": "a; echo $HOME"}
    ray = from_file(yaml.dump(rayjob(entrypoint=script)), values=values).spec.manifest.body
    step = {"script": {"image": "i", "command": ["bash"], "source": script}}
    argo = from_file(yaml.dump(workflow(step)), values=values).spec.manifest.body
    for each in (ray["spec"]["entrypoint"], argo["spec"]["templates"][0]["script"]["source"]):
        assert printed(each) == "<a; echo $HOME>"


@pytest.mark.parametrize("script", ["sh -c ${value}", "sh -c '${value}'", 'sh -c "${value}"'])
def test_a_value_that_is_another_shells_whole_script_is_run(script):
    assert printed(filled(script, "printf a; printf b"), ["sh"]) == "ab"
