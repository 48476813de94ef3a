"""Uploads, volumes and elastic sizes with real local processes."""

import pytest

from jobdeck.errors import InputError
from jobdeck.uploads.members import Member
from jobs import actions
from jobs.submit.request import SubmitRequest, from_template
from jobs.uploads import store
from quotas.departments import actions as quota_actions
from quotas.engine.tree import Quota
from quotas.models import Claim
from tests.helpers import browser_of, job_file, log_of, poll_until, poll_until_cleared, submit, submit_request

pytestmark = pytest.mark.usefixtures("local_cluster")


def upload(user, files):
    return store.save([Member.of(name, text.encode()) for name, text in files.items()], "code", actor=user).pk


def test_an_upload_is_each_pods_working_directory_also_when_run_again(developer):
    code = upload(developer, {"main.py": "import greeting; print(greeting.WORD)", "libs/greeting.py": "WORD = 'hi'"})
    job = submit_request(
        developer,
        SubmitRequest(
            job_file("python3 main.py", pods=2, working_dir=".", py_modules=["libs/greeting.py"]), upload=code
        ),
    )
    poll_until_cleared(job)
    [again], _ = actions.run_again(job, actor=developer)
    poll_until_cleared(again)
    assert log_of(job) == log_of(again) == ["hi", "hi"]


def test_a_typed_script_does_not_silently_hide_an_uploaded_one(developer):
    order = from_template("python", SubmitRequest("", upload=upload(developer, {"main.py": ""})), actor=developer)
    with pytest.raises(InputError, match=r"script: The upload has a main\.py too"):
        submit_request(developer, order)


def test_a_local_folder_needs_an_upload_of_ones_own(developer, outsider):
    with pytest.raises(InputError, match="working_dir: This is on your machine"):
        submit(developer, working_dir=".")
    with pytest.raises(InputError, match="That upload no longer exists"):
        submit_request(developer, SubmitRequest(job_file(), upload=upload(outsider, {"secret.py": ""})))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"volumes": ["other"]}, "no volume “other”. It has: data, jobdeck-checkpoints."),
        ({"checkpoint_volume": "data"}, "no writable, lasting volume"),
        ({"env_vars": {"TOKEN": {"secret": "hf_pasted_value"}}}, "Neither you nor queue research has a secret"),
        ({"compute_config": {"worker_nodes": [{"node_pool": "gpus"}]}}, "no node pool “gpus”"),
    ],
)
def test_a_job_gets_only_what_its_queue_was_given(developer, research, operator, keys, words):
    quota_actions.change_department(
        research, pod_profile={"volumes": {"data": {"claim": "data", "read_only": True}}}, actor=operator
    )
    with pytest.raises(InputError) as refusal:
        submit(developer, **keys)
    assert words in str(refusal.value) and "pasted" not in str(refusal.value)


def test_an_elastic_job_starts_at_the_largest_size_that_fits(developer, research, operator):
    quota_actions.change_department(research, quota=Quota(maximum={"pods": 4}), actor=operator)
    submit(developer, "sleep 600")
    job = submit(
        developer, "echo $JOBDECK_GROUP_SIZE", compute_config={"worker_nodes": [{"min_nodes": 2, "max_nodes": 9}]}
    )
    poll_until(job, "succeeded")
    admitted = Claim.objects.get(subject=job.pk, purpose=Claim.Purpose.JOB)
    assert (log_of(job), admitted.resources["pods"]) == (["3"] * 3, 3)
    assert "3 of up to 9 pods" in browser_of(developer).get(job.get_absolute_url()).text
