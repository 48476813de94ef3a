import hashlib

import pytest

from jobs import actions as job_actions
from jobs.backends.base import Unreachable
from jobs.backends.kubernetes.backend import KubernetesBackend
from jobs.models import AttemptSecrets, PodLog
from jobs.ops import retention
from jobs.secrets import actions
from tests.helpers import api_of, browser_of, log_of, poll_until, poll_until_cleared, story, submit
from tests.jobs.secrets.conftest import NAMED, OWN, TEAMS, submit_with_env, whole_database

pytestmark = pytest.mark.slow

KEY = "-----BEGIN KEY-----\nMIIEvQ$$IBA$(HOME)\nhkiG9w0'ü\"BAQEFAASC\n-----END KEY-----\n"


def secrets_in(kube):
    return [each["metadata"]["name"] for each in kube.items("secrets") if each["metadata"]["name"].startswith("jd-")]


@pytest.mark.parametrize("runner", ["local_cluster", "api_server"])
def test_values_arrive_whole_and_are_kept_nowhere(
    transactional_db, request, runner, developer, operator, personal, caplog
):
    request.getfixturevalue(runner)
    script = """printf %s "$HF_TOKEN$KEY" | sha256sum; echo "token: $HF_TOKEN"; printf %s "$KEY"
        echo "refused $HF_TOKEN" | tee $JOBDECK_TERMINATION_LOG; exit 3"""
    poll_until_cleared(job := submit_with_env(developer, {"KEY": KEY}, script, secrets=NAMED))
    digest = hashlib.sha256((OWN + KEY).encode()).hexdigest()
    assert log_of(job) == [f"{digest}  -", "token: ***", *["***"] * 4, "refused ***"]
    assert job.attempts.get().pods.get().message == "refused ***" and "refused ***" in job.reason

    pages = [job.get_absolute_url(), f"/jobs/{job.pk}/attempts/1/config/", f"/new/file/?clone={job.pk}"]
    shown = [browser_of(operator).get(each).text for each in [*pages, "/settings/audit/"]]
    shown += [api_of(developer).get(f"/api/v1/{each}").text for each in (f"jobs/{job.pk}/", "secrets/")]
    assert not any(value in each for each in [*shown, whole_database(), caplog.text] for value in (OWN, "MIIEvQ"))
    retention.sweep()
    assert not AttemptSecrets.objects.exists()


@pytest.mark.full
def test_an_attempt_is_masked_by_what_it_got_and_the_next_finds_its_secret_gone(
    local_cluster, developer, personal, tmp_path
):
    script = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo $HF_TOKEN; exit 1"
    poll_until(job := submit(developer, script, secrets=NAMED, max_retries=3), "running")
    actions.delete("hf-token", actor=developer)
    (tmp_path / "go").touch()
    poll_until_cleared(job)
    assert (log_of(job), story(job)[1:]) == (["***"], [("failed", "secret-unavailable")])
    assert "the personal secret of developer. That has been deleted." in job.reason


@pytest.mark.full
def test_a_log_waits_for_its_key_and_is_never_stored_unmasked(local_cluster, developer, personal, settings, tmp_path):
    script = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo $HF_TOKEN"
    poll_until(job := submit(developer, script, secrets=NAMED), "running")
    former, settings.SECRET_KEY = settings.SECRET_KEY, "a wrong key"
    (tmp_path / "go").touch()
    poll_until(job, "stopping")
    assert log_of(job) == [] and not PodLog.objects.get().is_complete
    settings.OLD_ENCRYPTION_KEY = former
    poll_until_cleared(job)
    assert (job.state, log_of(job)) == ("succeeded", ["***"])


@pytest.mark.full
def test_only_the_attempts_secret_has_the_value_and_it_ends_with_a_cancel(api_server, kube, developer, of_team):
    poll_until(job := submit(developer, "sleep 600", secrets=NAMED, grace_period_s=1), "running")
    assert secrets_in(kube) == [f"jd-{job.pk}-1"]
    assert TEAMS not in str([kube.items(each) for each in ("pods", "jobs", "configmaps", "events")])
    job_actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert secrets_in(kube) == []


@pytest.mark.full
def test_a_launch_that_breaks_off_leaves_no_secret(api_server, kube, developer, of_team, monkeypatch):
    create = KubernetesBackend._create

    def create_only_secrets(self, launch, manifest):
        if manifest["kind"] != "Secret":
            raise Unreachable(f"It was cut off after {TEAMS}.")
        create(self, launch, manifest)

    monkeypatch.setattr(KubernetesBackend, "_create", create_only_secrets)
    job = submit(developer, secrets=NAMED)
    assert secrets_in(kube) == [f"jd-{job.pk}-1"] and "cut off after ***" in job.reason
    job_actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert secrets_in(kube) == [] and TEAMS not in whole_database()
