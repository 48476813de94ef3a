"""A step gets the outputs of those before it, on real pods and on the local runner."""

import subprocess
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import actions
from jobs.kinds import pod_volumes
from jobs.models import Job, Output
from jobs.ops import retention
from jobs.outputs import inputs
from jobs.outputs.archive import OutputArchive
from jobs.outputs.listing import ListedFile
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from tests.helpers import job_file, log_of, poll_until, poll_until_cleared, story, submit, submit_request
from tests.jobs.lifecycle.test_dependencies import pipeline_file
from tests.jobs.uploads.helpers import members_of

pytestmark = pytest.mark.slow

LIST = 'cd "$JOBDECK_INPUT_DIR"; find . -type f | sort | while read -r each; do echo "$each" $(cat "$each"); done'


def writes(text, name="out"):
    return f'echo {text} >"$JOBDECK_OUTPUT_DIR/{name}"'


def run(user, steps, upload=""):
    jobs, _ = submitting.submit(SubmitRequest(pipeline_file(steps), upload=upload), actor=user)
    for job in jobs:
        poll_until_cleared(job)
    return {job.name: job for job in jobs}


def test_each_steps_outputs_are_in_a_folder_of_its_name(developer, any_cluster):
    upload = store.save(members_of({"list.sh": LIST.encode()}), "app", packed_for=".", actor=developer)
    jobs = run(
        developer,
        {
            "pre pare": {"entrypoint": writes("data", "ä b") + "; exit 1"},
            "train": {"entrypoint": writes("${lr}"), "sweep": {"lr": ["1", "a/b"]}},
            "quiet": {},
            "test": {"entrypoint": f"{LIST}; : ${{lr}}", "after": ["train"]},
            "pick": {"entrypoint": "sh list.sh", "after": ["train", "quiet", "pre pare:failed"]},
            "none": {"entrypoint": LIST, "after": ["train"], "inputs": []},
        },
        upload.pk,
    )
    assert log_of(jobs["pick"]) == ["./pre pare/ä b data", "./train/lr=1/out 1", "./train/lr=a_b/out a/b"]
    assert (log_of(jobs["test lr=1"]), log_of(jobs["test lr=a/b"])) == (["./train/out 1"], ["./train/out a/b"])
    assert (jobs["none"].state, log_of(jobs["none"])) == ("succeeded", [])


def test_jobs_and_sets_that_are_named_by_id_go_by_their_names_in_every_pod(developer, any_cluster):
    first, second = (submit(developer, writes(text), name="../same", job_set="both") for text in "ab")
    ids = [first.pk, second.pk, first.job_set_id]
    job = submit_request(developer, SubmitRequest(job_file(LIST, pods=2), Inputs(after=ids)))
    poll_until_cleared(job)
    wanted = {"./_.._same/out a", "./_.._same-2/out b"}
    wanted |= {f"./both/_.._same-{first.pk}/out a", f"./both/_.._same-{second.pk}/out b"}
    assert sorted(log_of(job)) == sorted([*wanted] * 2)


def test_a_retried_step_gets_the_outputs_that_were_kept(developer, local_cluster, tmp_path):
    steps = {
        "a": {"entrypoint": writes("$$")},
        "b": {"entrypoint": f"{LIST}; ls {tmp_path}/ok >/dev/null 2>&1", "after": ["a"]},
    }
    jobs = run(developer, steps)
    (tmp_path / "ok").touch()
    [retry] = actions.retry_failed(jobs["b"].job_set, actor=developer)
    poll_until(retry, "succeeded")
    assert log_of(retry) == log_of(jobs["b"]) != []


def test_outputs_are_kept_while_a_job_waits_for_them_and_their_loss_is_named(developer, local_cluster):
    old, slow = submit(developer, writes("a"), name="old"), submit(developer, "sleep 600")
    waiting = submit(developer, after=[old.pk, slow.pk])
    poll_until_cleared(old)
    long_ago = timezone.now() - timedelta(days=400)
    Job.objects.filter(pk=old.pk).update(ended_at=long_ago)
    Output.objects.update(created_at=long_ago)
    retention.sweep()
    assert Output.objects.get().state == "saved"
    actions.cancel(waiting, actor=developer)
    retention.sweep()
    late = submit(developer, after=[old.pk], max_retries=3)
    poll_until(late, "failed")
    assert (story(late), "It needs the outputs of old" in late.reason) == ([("failed", "inputs-missing")], True)


def test_a_pod_that_cannot_unpack_its_inputs_says_why(developer, real_cluster, monkeypatch):
    files_of = inputs.files_of
    clash = ListedFile("a/out/below-a-file", 0, "", False, "", 0)
    monkeypatch.setattr(inputs, "files_of", lambda *given, **keys: [*files_of(*given, **keys), clash])
    job = run(developer, {"a": {"entrypoint": writes("a")}, "b": {"after": ["a"]}})["b"]
    assert (story(job), "Not a directory" in job.findings[0]["evidence"]) == ([("failed", "inputs-missing")], True)


@pytest.mark.parametrize("missing", [0, 1536, 1700, 2560])
def test_a_transfer_that_breaks_off_even_between_two_files_is_not_taken_for_whole(tmp_path, missing):
    names = ("a/one", "a/two", pod_volumes.LAST_INPUT)
    archive = OutputArchive([ListedFile(name, 0, "", False, "", 0) for name in names], ".", 0)
    script = pod_volumes.RECEIVE_INPUTS.replace(pod_volumes.INPUT_DIR, str(tmp_path))
    sent = b"".join(archive.read(0, archive.size - missing))
    subprocess.run(["sh", "-c", script, "sh", str(archive.size)], input=sent, check=True, capture_output=True)
    assert [each.name for each in tmp_path.iterdir()] == [".ready"] * (not missing)


@pytest.mark.parametrize("writers", ["0", "0 1"])
def test_a_files_path_does_not_depend_on_whether_other_pods_wrote_too(developer, local_cluster, writers):
    command = f'case "{writers}" in *$JOBDECK_INDEX*) {writes("x")};; esac'
    steps = {
        "shards": {"entrypoint": command, "pods": 2},
        "ranks": {"entrypoint": command, "pods": 2, "kind": "pytorch"},
    }
    job = run(developer, steps | {"next": {"entrypoint": LIST, "after": list(steps)}})["next"]
    others = ["./ranks/main-1/out x", "./shards/main-1/out x"] * (writers != "0")
    assert log_of(job) == sorted(["./ranks/out x", "./shards/main-0/out x", *others])
