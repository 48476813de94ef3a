import pytest

from jobdeck.errors import InputError
from jobs.spec import submission, template_drafts
from jobs.spec.submission import File, Inputs, ReadContext
from portal.text import yaml
from tests.helpers import job_manifest

ID = "0123456789ab"


def steps(*documents):
    return "---\n".join(f"name: {name}\nkind: batch\nentrypoint: {rest}\n" for name, rest in documents)


def specs(text, **inputs):
    return [job.spec for job in submission.read(text, Inputs(**inputs))]


def waits(spec):
    return [(each.name, each.condition) for each in spec.after]


def refusal(text, **inputs):
    with pytest.raises(InputError) as error:
        specs(text, **inputs)
    [problem] = error.value.problems
    return problem.line, problem.message


@pytest.mark.parametrize(
    "written",
    [
        "[a, {b: ended}]",
        "{a: succeeded, b: ended}",
        "{a: , b: Ended}",
        "a, b:ended",
        "[A, 'B: ENDED']",
        "\n  - a\n  - b: ended",
    ],
)
def test_each_way_to_write_it_gives_the_same(written):
    *_, last = specs(steps(("a", "x"), ("b", "x"), ("c", f"x\nafter: {written}")))
    assert waits(last) == [("a", "succeeded"), ("b", "ended")]


def test_steps_come_after_what_they_wait_for_and_otherwise_in_the_files_order():
    text = steps(("report", "x\nafter: train"), ("lint", "x"), ("train", "x\nafter: prepare"), ("prepare", "x"))
    assert [spec.step for spec in specs(text)] == ["lint", "prepare", "train", "report"]


def test_a_file_whose_jobs_wait_only_for_ids_is_no_pipeline():
    found = specs(steps(("a", f"x\nafter: {ID.upper()}"), ("a", "x")), name="given")
    assert [(spec.name, spec.step, waits(spec)) for spec in found] == [
        ("given", "", [(ID, "succeeded")]),
        ("given", "", []),
    ]


def test_an_id_beside_the_file_holds_back_the_first_steps_and_a_name_renames_none():
    first, second = specs(steps(("a", "x"), ("b", "x\nafter: a")), after=[f"{ID}:failed"], name="nightly")
    assert (first.name, waits(first), waits(second)) == ("a", [(ID, "failed")], [("a", "succeeded")])


def test_an_id_may_come_from_a_placeholder():
    text = steps(("a", "x\nafter: ${earlier}"))
    assert waits(specs(text, values={"earlier": ID})[0]) == [(ID, "succeeded")]
    assert refusal(text) == (4, "${earlier} is not filled. Give it the id of a job or a set.")


def test_a_manifest_can_be_a_step():
    text = yaml.dump_all([job_manifest(name="first"), job_manifest(name="second") | {"after": ["first"]}])
    assert [(spec.step, waits(spec)) for spec in specs(text)] == [("first", []), ("second", [("first", "succeeded")])]


@pytest.mark.parametrize(
    ("documents", "line", "words"),
    [
        ([("a", "x\nafter: a")], 4, "a waits for itself"),
        ([("a", "x\nafter: c"), ("b", "x\nafter: a"), ("c", "x\nafter: b")], 4, "a waits for c, which waits for b, "),
        ([("prepare", "x"), ("b", "x\nafter:\n- prepar")], 9, "is named “prepar”. Did you mean prepare?"),
        ([("prepare", "x"), ("b", "x\nafter: zzz")], 8, "The file has: prepare."),
        ([("a", "x"), ("b", "x\nafter: {a: done}")], 8, "“done” is not a condition"),
        ([("a", "x"), ("b", "x\nafter: [a, A]")], 8, "named twice"),
        ([("a", "x"), ("b", "x\nafter: [[a]]")], 8, "Write it as after: [prepare, train]"),
        ([("a", "x"), ("A", "x"), ("b", "x\nafter: a")], 5, "The step on line 1 has this name too"),
        ([("a", "x"), ("b-${n}", "x\nafter: a")], 5, "cannot have a placeholder"),
        ([("a", "x"), ("b", "x\nafter: a\ninputs: [data.csv]")], 9, "“data.csv” is not in after"),
        ([("a", "x\nsweep: {lr: [1, 2]}")], 4, "Nothing in this job has ${lr}"),
        ([("a", "x ${lr}\nsweep: {lr: [1, 2]}\nparameters: {lr: {}}")], 4, "as in lr: ${lr_values}"),
        ([("a", "x ${lr}\nsweep: [1, 2]")], 4, "Give the values of each placeholder"),
        ([("a", "x ${lr}\nsweep: {lr: 1-5}")], 4, "is unclear"),
        ([("a", "x"), ("b", "x\ndepends_on: a")], 8, "write after: [NAME]"),
        ([("a", "x"), ("b", "x\nAfter: a")], 8, "write after: [NAME]"),
        ([("a", "x"), ("b", "x\nafer: a")], 8, "Did you mean after?"),
        ([("a", "x\noutputs: [model.pt]")], 4, "$JOBDECK_OUTPUT_DIR"),
    ],
)
def test_a_mistake_is_refused_with_its_line(documents, line, words):
    found, message = refusal(steps(*documents))
    assert (found, words in message) == (line, True), message


@pytest.mark.parametrize("given", ["a\nb", f"{ID}:done", ""])
def test_what_is_given_beside_the_file_is_checked(given):
    with pytest.raises(InputError) as error:
        specs(steps(("a", "x")), after=[given])
    assert error.value.problems[0].field == "after"


@pytest.mark.parametrize(("written", "wanted"), [("[b]", ["b"]), ("B", ["b"]), ("false", []), ("[]", [])])
def test_inputs_names_the_outputs_that_are_needed(written, wanted):
    *_, last = specs(steps(("a", "x"), ("b", "x"), ("c", f"x\nafter: [a, b]\ninputs: {written}")))
    assert [each.name for each in last.after if each.gives_inputs] == wanted


SWEPT = [("prepare", "x"), ("train", "x ${lr}\nafter: prepare"), ("test", "x ${lr}\nafter: train")]


@pytest.mark.parametrize("is_in_file", [True, False])
def test_only_the_steps_that_use_a_swept_value_are_swept(is_in_file):
    documents = [*SWEPT, ("pick", "x\nafter: test")]
    documents[1] = ("train", documents[1][1] + "\nsweep: {lr: [1, 2]}" * is_in_file)
    found = specs(steps(*documents), sweep={} if is_in_file else {"lr": "1, 2"})
    assert [spec.name for spec in found] == ["prepare", "train lr=1", "train lr=2", "test lr=1", "test lr=2", "pick"]
    assert [spec.after[0].matching for spec in found[1:]] == [[], [], ["lr"], ["lr"], []]


def test_a_value_beside_the_file_replaces_its_sweep():
    text = steps(("a", "x ${lr} ${seed}\nsweep: {lr: [1, 2], seed: 1..3}"))
    assert [spec.entrypoint for spec in specs(text, values={"lr": "9"})] == ["x 9 1", "x 9 2", "x 9 3"]
    assert len(specs(text, sweep={"seed": "7"})) == 2


def test_a_templates_form_can_give_the_values_of_its_sweep():
    text = steps(("a", "x ${lr}\nsweep:\n  lr: ${rates}\nparameters: {rates: {default: '1, 2'}}"))
    assert [len(specs(text, values=values)) for values in ({}, {"rates": "1..5"})] == [2, 5]
    assert template_drafts.check(text, ReadContext()) == []


def test_a_step_is_saved_as_a_template_of_that_job_alone():
    text = steps(("test", "y ${lr}\nafter: train"), ("train", "x ${lr}\nsweep: {lr: [1, 2]}"))
    for step, command in {"train": "x 2", "test": "y 2"}.items():
        [spec] = specs(template_drafts.draft(text, "Title", {"lr": "2"}, 1, step))
        assert (spec.entrypoint, spec.after) == (command, [])


def test_a_sample_has_every_step_and_knows_how_many_jobs_it_stands_for():
    found = File(steps(*SWEPT)).read(Inputs(sweep={"lr": "1..100"}), ReadContext(), most=4)
    assert [job.stands_for for job in found] == [1, *[25] * 8]


def test_the_sweeps_of_all_steps_share_one_limit():
    assert "at most 10,000 jobs" in refusal(steps(*SWEPT), sweep={"lr": "1..5000"})[1]


def test_a_generated_file_may_have_thousands_of_steps():
    text = steps(("s0", "x"), *((f"s{number}", f"x\nafter: [s{number - 1}]") for number in range(1, 3000)))
    assert waits(specs(text)[-1]) == [("s2998", "succeeded")]
    assert "and so on back to s0" in refusal(text.replace("entrypoint: x\n", "entrypoint: x\nafter: s2999\n", 1))[1]


def test_in_a_pipeline_one_value_is_still_a_sweep():
    text = steps(("a", "x ${lr}\nsweep: {lr: [1, 2]}"), ("b", "x\nafter: a"))
    assert [spec.swept for spec in specs(text, values={"lr": "9"})] == [{"lr": "9"}, {}]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cat $JOBDECK_INPUT_DIR/a/x", "set only in a job that waits"),
        ("cat ${JOBDECK_INPUT_DIR}/typo/x\nafter: a", "It gets no input named typo."),
        ("cat $JOBDECK_INPUT_DIR/a/x $JOBDECK_INPUT_DIR/*\nafter: a", ""),
        ("cat ${JOBDECK_INPUT_DIR:-/data}/x", ""),
    ],
)
def test_reading_an_input_that_will_not_be_there_gives_a_warning(command, words):
    job = submission.read(steps(("a", "x"), ("b", command)))[1]
    assert [words in message for _, message in job.notes.warnings] == [True] * bool(words)
