import pytest

from jobs.spec import submission, sweeps
from jobs.spec.submission import Inputs
from jobs.spec.templates import gallery
from portal.text.problems import InputError


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (' a, b ,"c, d",, ', ["a", "b", "c, d"]),
        ("1..3, 7", ["1", "2", "3", "7"]),
        ("0 .. 0.3 BY 0.1", ["0.0", "0.1", "0.2", "0.3"]),
        ("08..10", ["08", "09", "10"]),
        ("-1..1", ["-1", "0", "1"]),
        ("../data", ["../data"]),
    ],
)
def test_values_are_read_as_people_type_them(text, values):
    assert sweeps.parse(text) == values


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        ({"a": "3..1"}, "not a range"),
        ({"a": "0.1..0.5"}, "not a range"),
        ({"a": "1..2 by 0"}, "not a range"),
        ({"a": ""}, "at least one value"),
        ({"a": "1..999999999999"}, "at most 10,000"),
        ({"a": "1..101", "b": "1..100"}, "has 10,100"),
    ],
)
def test_what_is_unclear_or_too_large_is_refused(sweep, words):
    with pytest.raises(InputError, match=words):
        sweeps.combinations(sweep)


def test_each_combination_is_a_job_named_for_it():
    jobs = submission.read("name: n\nentrypoint: run ${a} ${b}", Inputs(sweep={"a": "1..2", "b": ["x y", "z"]}))
    assert [job.spec.entrypoint for job in jobs] == ["run 1 'x y'", "run 1 z", "run 2 'x y'", "run 2 z"]
    assert jobs[1].spec.name == "n a=1 b=z"


def test_a_bad_value_is_named():
    with pytest.raises(InputError, match=r"\(With pods=two\.\)"):
        submission.read(gallery()["shell"], Inputs(sweep={"pods": "1, two"}))


_PARAMETERS = "parameters: {x: {type: text, required: false}, y: {type: integer, default: 1}}\n"
_VALUES = ["a", "two words", "", " ", "it's", "$HOME", "7", "a\nb", "x" * 100_001]


@pytest.mark.parametrize("head", ["", "name: fixed\n", "name: n-${x}\n", _PARAMETERS, "unknown: 1\n"])
@pytest.mark.parametrize(
    "body",
    [
        "entrypoint: echo ${x} '${x}' ${HOME}",
        "entrypoint: ${x}",
        "entrypoint: env\nenv_vars: {A: 1, B: '${x}', C: 'is ${x}'}",
        "entrypoint: env\nenv_vars: {B: '${x}'}\nsecrets: {B: key}",
        "entrypoint: env\nruntime_env: {env_vars: {B: '${x}'}}",
        "entrypoint: cat f\nfiles: {f: '${x}'}",
    ],
)
def test_a_sweep_gives_the_jobs_that_its_values_give_one_by_one(head, body):
    def outcome(*values):
        try:
            job = submission.File(head + body).read(Inputs(), submission.Surroundings(), [{"x": x} for x in values])[-1]
        except InputError as error:
            return str(error)
        return job.spec, job.filled, job.notes, job.values

    alone = {value: outcome(value) for value in _VALUES}
    for first in ("a", ""):
        if not isinstance(alone[first], str):
            assert {value: outcome(first, value) for value in _VALUES} == alone
