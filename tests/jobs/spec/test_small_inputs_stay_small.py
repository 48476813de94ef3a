"""Each input is read in a process that the kernel ends if it takes much memory or CPU time."""

import io
import json
import subprocess
import sys

import pytest

from tests.helpers import api_of

READER = """
import json, resource, sys
from jobs.spec import submission
from jobdeck.errors import InputError
resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (12, 12))
text, inputs = json.load(sys.stdin)
try:
    print(len(submission.read(text, submission.Inputs(**inputs))), "jobs")
except InputError as error:
    print(error)
"""
ALIASES = f"entrypoint: echo ${{n}}\nenv_vars:\n  A: &a {'x' * 9000}\n" + "".join(f"  B{n}: *a\n" for n in range(190))


def script(text):
    return json.dumps({"entrypoint": text})


CASES = {
    "unclosed here-documents": (script("cat <<A\n" * 12000 + "${a}"), {"values": {"a": "b"}}, "1 jobs"),
    "here-documents on one line": (script("<<A " * 24000 + "\n${a}"), {}, "1 jobs"),
    "nested here-documents": (script("$(cat <<A\n" * 9000 + "${a}"), {}, "nested more than 10 deep"),
    "nested shells": (script("sh -c \"sh -c '${a} ' \" " * 4000), {"values": {"a": "b"}}, "1 jobs"),
    "shells in shells": (script('sh -c "$(' * 9000 + "${a}"), {}, "1 jobs"),
    "open brackets": (script('"$(' * 30000 + "${a}"), {}, "1 jobs"),
    "backticks": (script("`${a}`" * 15000), {"values": {"a": "b"}}, "1 jobs"),
    "one long word": (script("${a} " + "a[" * 45000), {}, "1 jobs"),
    "a repeated value": (script("${a}" * 3000), {"values": {"a": "x" * 10**6}}, "exceed the limit of 2 MiB"),
    "a repeated value in a file": (
        json.dumps({"entrypoint": "x", "files": {"f": "${a}" * 3000}}),
        {"values": {"a": "x" * 10**6}},
        "exceed the limit of 2 MiB",
    ),
    "many axes": (script("x"), {"sweep": {f"a{n}": "1..9999" for n in range(1100)}}, "at most 100 names"),
    "long axes": (script("x"), {"sweep": {f"a{n}": "1..9999" for n in range(100)}}, "at most 10,000 jobs"),
    "a range in long text": (script("${a}"), {"sweep": {"a": "x" * 10**6 + " 1..9999"}}, "is unclear"),
    "a long list of numbers": (script("${a}"), {"sweep": {"a": "1 " * 10**6 + "x"}}, "longer than the limit"),
    "a variable repeated in a task's path": (
        json.dumps({"run": "x", "workdir": "$A" * 100_000, "envs": {"A": "x" * 90_000}}),
        {},
        "longer than 4,096 characters",
    ),
    "a task's variables on one line": (
        f"run: x\nenvs: {{{', '.join(f'A{n}: on' for n in range(9000))}}}",
        {},
        "1 jobs",
    ),
    "swept aliases": (ALIASES, {"sweep": {"n": "1..100"}}, "times as large as written"),
    "aliases in one job": (ALIASES, {"values": {"n": "1"}}, "1 jobs"),
    "a swept default": (
        f"parameters: {{a: {{default: {'x' * 9000}}}, n: {{}}}}\nentrypoint: x ${{n}}\nfiles: {{f: '{'${a}' * 90}'}}",
        {"sweep": {"n": "1..100"}},
        "times as large as written",
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_it_is_read_or_refused_within_the_caps(case):
    text, inputs, expected = CASES[case]
    done = subprocess.run(
        [sys.executable, "-c", READER], input=json.dumps([text, inputs]), capture_output=True, text=True
    )
    assert done.returncode == 0 and expected in done.stdout, done.stderr


@pytest.mark.parametrize("depth", [101, 900, 100_000])
def test_deeply_nested_json_is_refused(developer, depth):
    body = '{"text": "entrypoint: x", "values": ' + "[" * depth + "1" + "]" * depth + "}"
    response = api_of(developer).post("/api/v1/jobs/", body, content_type="application/json")
    assert response.status_code == 400 and "nested more than 100 levels" in response.text
    form = {"archive": io.BytesIO(b"x"), "values": "[" * depth + "1" + "]" * depth}
    response = api_of(developer).post("/api/v1/uploads/", form)
    assert response.status_code == 400 and "nested more than 100 levels" in response.text
