import pytest

from jobdeck.errors import InputError
from jobs.spec import submission, sweeps
from jobs.spec.submission import Inputs
from jobs.spec.templates import gallery


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (' a, b ,"c, d",, ', ["a", "b", "c, d"]),
        ("1..3, 7", ["1", "2", "3", "7"]),
        ("0 .. 0.3 BY 0.1", ["0.0", "0.1", "0.2", "0.3"]),
        ("08..10", ["08", "09", "10"]),
        ("-1..1", ["-1", "0", "1"]),
        ("../data, ../../run1", ["../data", "../../run1"]),
        ("1e-5..3e-5 by 1e-5", ["0.00001", "0.00002", "0.00003"]),
        ("1e-5..1E-2 by x10", ["0.00001", "0.0001", "0.001", "0.01"]),
        ("16..100 by x2", ["16", "32", "64"]),
        (".5..1 by .25", ["0.50", "0.75", "1.00"]),
        ("--seed 1..2", ["--seed 1", "--seed 2"]),
        ("--seed=1..2 --fast", ["--seed=1 --fast", "--seed=2 --fast"]),
        ("SEED=0..1 by 0.5", ["SEED=0.0", "SEED=0.5", "SEED=1.0"]),
        ("shard-{08..09}.csv, {1..2}", ["shard-08.csv", "shard-09.csv", "1", "2"]),
        ('"1..3", "1;2", "[a", "", "say ""hi"""', ["1..3", "1;2", "[a", "", 'say "hi"']),
        ("1-5, 2026-01-01, 12:30, v1.2.3, f(x)", ["1-5", "2026-01-01", "12:30", "v1.2.3", "f(x)"]),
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
        ({"a": "1e-5..1e-2"}, "not a range"),
        ({"a": "0..8 by x2"}, "not a range"),
        ({"a": "--lr 0.1..0.5"}, "not a range"),
        *(
            ({"a": text}, "is unclear")
            for text in ["1...5", "1…5", "1..", "1..5 step 2", "--seed 1..5 step 2", "1..5..2", "s-1..4.csv", "1 to 5"]
        ),
        *(
            ({"a": text}, "is unclear")
            for text in ["1;2;3", "0.1 0.2", "[1, 2]", "{a,b}", "range(5)", "-a 1..2 -b 1..2"]
        ),
        *(({"a": text}, "is unclear") for text in ["1-5", "1:5", "1..=5", "a..e", "--lr 0.1,0.2", "SEED=1, 2"]),
        ({"a": '"open'}, "double quotes"),
        ({"a": "1\n2"}, "by commas"),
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


_LORA = """
parameters: {lora: {type: boolean}, rank: {type: integer, default: 2, when: {lora: true}}}
entrypoint: run ${lora} ${rank}
"""


@pytest.mark.parametrize(
    ("inputs", "commands"),
    [
        (Inputs(sweep={"lora": "true,false"}), ["run true 2", "run false ''"]),
        (Inputs(values={"rank": "4"}, sweep={"lora": "false,true"}), ["run false ''", "run true 4"]),
        (Inputs(sweep={"rank": "4,8", "lora": "true,false"}), ["run true 4", "run false ''", "run true 8"]),
    ],
)
def test_a_parameter_is_left_out_of_the_jobs_where_it_does_not_apply(inputs, commands):
    assert [job.spec.entrypoint for job in submission.read(_LORA, inputs)] == commands


@pytest.mark.parametrize("sweep", [{"rank": "4,8"}, {"rank": "4,8", "lora": "no, off"}])
def test_sweeping_what_never_applies_is_refused(sweep):
    with pytest.raises(InputError, match="applies only when lora is true"):
        submission.read(_LORA, Inputs(sweep=sweep))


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
            job = submission.read(head + body, Inputs(sweep={"x": values}))[-1]
        except InputError as error:
            return str(error)
        return job.spec, job.filled, job.notes, job.values

    alone = {value: outcome(value) for value in _VALUES}
    for first in ("a", ""):
        if not isinstance(alone[first], str):
            assert {value: outcome(first, value) for value in _VALUES} == alone


def test_sweeping_one_variable_keeps_the_others():
    inputs = Inputs(values={"command": "true", "env": "KEEP=yes\nSEED=0"}, sweep={"env": "SEED=1..2"})
    jobs = submission.read(gallery()["shell"], inputs)
    assert [job.spec.env for job in jobs] == [{"KEEP": "yes", "SEED": seed} for seed in "12"]
