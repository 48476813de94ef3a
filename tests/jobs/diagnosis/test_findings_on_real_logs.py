"""A finding is right, or says that it does not know. One that names another cause, or only part of it, is wrong."""

import json
from collections import Counter

import pytest

from jobdeck.text.colour import without_colour
from jobs.diagnosis import failure_causes, log_tail
from portal.text.terminal import clean_line
from tests.helpers import ROOT, from_file, job_file
from tests.jobs.diagnosis.corpus.record import LOGS, PROGRAMS
from tests.jobs.kinds.test_manifests_and_results import pod

SPEC = from_file(job_file()).spec
RECORDED = json.loads(LOGS.read_text())


def finding_of(name):
    exit_code = RECORDED[name]["exit_code"]
    stored = [without_colour(clean_line(line)) for line in RECORDED[name]["lines"]]
    cause = failure_causes.failure(SPEC, pod("main", "failed", exit_code=exit_code), local=True)
    return failure_causes.with_log(cause, exit_code, stored[-failure_causes.READ_LINES :])


def score(name):
    found, label = finding_of(name), PROGRAMS[name]
    if found.message == f"Pod main-0 exited with code {RECORDED[name]['exit_code']}.":
        return "does not know" if found.fix.startswith(log_tail.UNKNOWN) else "wrong"
    said = f"{found.message} {found.fix}"
    names_the_cause = "cause" in label and all(each in said for each in label["cause"])
    return "right" if names_the_cause and not any(each in said for each in label.get("never", [])) else "wrong"


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_finding_is_wrong(name):
    assert RECORDED[name]["exit_code"]
    assert score(name) != "wrong", finding_of(name)


def test_the_manual_gives_the_score():
    scores = Counter(map(score, PROGRAMS))
    row = f"| {len(PROGRAMS)} | {scores['right']} | {scores['does not know']} | {scores['wrong']} |"
    assert row in (ROOT / "docs/reference/findings.md").read_text()


def test_a_long_message_is_cut_between_words():
    *_, word, mark = finding_of("a long message").message.split()
    assert word.endswith(",") and mark == "…"


def test_an_error_that_may_be_the_cause_is_offered_as_no_more_than_that():
    assert "may not be the reason: ValueError: the batch size is 0" in finding_of("an exception, then a farewell").fix
