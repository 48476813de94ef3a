from datetime import timedelta

import pytest

from jobdeck.errors import InputError
from jobs import actions as job_actions
from jobs import library
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt, EnvFile, Job, Secret
from jobs.ops import retention
from jobs.ray_api import actions as ray_jobs
from jobs.ray_api.request import JobSubmitRequest
from jobs.schedules import actions as schedules
from jobs.secrets import actions, delivery
from jobs.spec.secret_lookalikes import looks_like_a_secret
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest, from_template
from jobs.workspaces import actions as workspaces
from portal.core.models import User
from portal.text import yaml
from quotas.departments import actions as departments
from quotas.departments import service_tokens
from quotas.spec.departments import Role
from tests.helpers import (
    BUSYBOX,
    admit,
    api_of,
    browser_of,
    finish,
    job_file,
    job_manifest,
    post_json,
    submit,
    submit_request,
)
from tests.jobs.secrets.conftest import COLLEAGUES, NAMED, OWN, TEAMS, holders, submit_with_env

pytestmark = pytest.mark.usefixtures("cluster")


def given(job):
    return delivery.values_for(Job.objects.get(pk=job.pk).attempts.last())


def failed(job):
    finish(admit(job), Attempt.Outcome.FAILED, Finding("failed", "It failed."))
    return job


def again(job, actor):
    return job_actions.run_again(job, actor=actor)[0][0]


def why_not_given(job):
    with pytest.raises(delivery.SecretUnavailable) as raised:
        given(job)
    return raised.value.finding.message


def test_the_nearest_secret_wins_and_the_job_says_what_it_hides(research, developer, lead, operator):
    profile = {"secrets": {"hf-token": {"secret": "keys", "key": "hf"}}}
    departments.change_department(research, pod_profile=profile, actor=operator)
    job = submit(developer, secrets={"HF_TOKEN": "HF_TOKEN"})
    assert (job.spec.secrets, given(job), job.warnings) == (NAMED, {}, [])
    steps = [
        (operator, "root", "the secret in the pod profile of research"),
        (lead, "research", "the secret of team root"),
        (developer, "", "the secret of team research"),
    ]
    for actor, team, hidden in steps:
        actions.store("hf-token", f"set by {actor}", team, actor=actor)
        job = submit(developer, secrets=NAMED)
        assert given(job) == {"HF_TOKEN": f"set by {actor}"}
        assert f"{team or developer}, in place of {hidden}" in browser_of(lead).get(job.get_absolute_url()).text
        assert [hidden in each for each in job.warnings] == [True] * bool(team)
    [said] = api_of(lead).get(f"/api/v1/jobs/{job.pk}/").json()["secrets"]
    assert (said["variable"], said["kind"], said["holder"]) == ("HF_TOKEN", "personal", "developer")


def test_nobody_gets_a_colleagues_or_another_teams_secret(personal, colleague, outsider, operator):
    actions.store("hf-token", TEAMS, "elsewhere", actor=operator)
    with pytest.raises(InputError, match="Neither you nor queue research has a secret of that name"):
        submit(colleague, secrets=NAMED)


def test_a_value_in_place_of_a_name_is_not_repeated(developer, personal):
    with pytest.raises(InputError, match=r"There are: hf-token\. .*jobdeck secret set NAME") as raised:
        submit(developer, secrets={"HF_TOKEN": OWN})
    assert OWN not in str(raised.value)


def test_a_waiting_job_gets_a_new_value_but_never_another_secret(developer, lead, of_team):
    job = submit(developer, secrets=NAMED)
    actions.store("hf-token", OWN, actor=developer)
    actions.store("hf-token", "the team's next", "research", actor=lead)
    assert given(job) == {"HF_TOKEN": "the team's next"}
    actions.delete("hf-token", "research", actor=lead)
    assert why_not_given(job) == "It needs hf-token, the secret of team research. That has been deleted."


def test_a_launch_that_is_repeated_keeps_its_first_values(developer, personal):
    job = submit(developer, secrets=NAMED)
    given(job)
    job.attempts.update(may_have_objects=True)
    actions.store("hf-token", "a later value", actor=developer)
    assert given(job) == {"HF_TOKEN": OWN}


def test_the_waiting_job_of_someone_who_has_left_gets_no_team_secret(research, developer, of_team, operator):
    job = submit(developer, secrets=NAMED)
    departments.change_department(research, members={"lead": Role.OWNER}, actor=operator)
    assert "developer is no longer a member of queue research" in why_not_given(job)


@pytest.mark.parametrize("job_set", ["", "nightly"], ids=["alone", "retry"])
def test_a_colleagues_run_gets_the_teams_secret_or_their_own(developer, colleague, lead, personal, job_set):
    job = failed(submit(developer, secrets=NAMED, job_set=job_set))
    with pytest.raises(InputError, match="personal secret of developer, which nobody else can use"):
        again(job, colleague)
    actions.store("hf-token", TEAMS, "research", actor=lead)
    second = again(job, colleague)
    assert (second.owner, given(second)) == (colleague, {"HF_TOKEN": TEAMS})
    assert "in place of the personal secret of developer" in second.warnings[0]
    failed(Job.objects.get(pk=second.pk))
    actions.store("hf-token", COLLEAGUES, actor=colleague)
    assert given(again(job, colleague)) == {"HF_TOKEN": COLLEAGUES}
    assert "gets HF_TOKEN from your own secrets instead" in browser_of(colleague).get(job.get_absolute_url()).text


@pytest.mark.parametrize("job_set", ["", "nightly"], ids=["alone", "retry"])
def test_a_colleagues_run_of_a_team_job_takes_nobodys_personal_secret(developer, colleague, of_team, job_set):
    job = failed(submit(developer, secrets=NAMED, job_set=job_set))
    actions.store("hf-token", OWN, actor=developer)
    actions.store("hf-token", COLLEAGUES, actor=colleague)
    second = again(job, colleague)
    assert (second.owner, given(second)) == (developer if job_set else colleague, {"HF_TOKEN": TEAMS})
    failed(Job.objects.get(pk=second.pk))
    assert given(again(job, developer)) == {"HF_TOKEN": OWN}


def test_retrying_a_set_hands_a_colleagues_code_no_personal_secret(developer, colleague, operator, personal):
    job = failed(submit(developer, secrets=NAMED, job_set="nightly"))
    actions.store("hf-token", COLLEAGUES, actor=colleague)
    for actor in (colleague, operator):
        with pytest.raises(InputError, match="choose Run again or Clone"):
            job_actions.retry_failed(job.job_set, actor=actor)
    [retry] = job_actions.retry_failed(job.job_set, actor=developer)
    assert given(retry) == {"HF_TOKEN": OWN}


def test_a_colleague_cannot_reach_a_later_steps_secret_through_an_earlier_one(developer, colleague, personal):
    text = f"{job_file(name='first')}---\n{job_file(name='second', after=['first'], secrets=NAMED)}"
    (first, second), _ = submitting.submit(SubmitRequest(text), actor=developer)
    failed(first)
    admit(second)
    with pytest.raises(InputError, match="Job second got HF_TOKEN from the personal secret of developer"):
        again(first, colleague)


def test_an_env_file_comes_before_the_files_own_variables(developer, personal):
    keys = {"env_vars": {"A": "plain", "B": "$A", "C": "kept"}, "secrets": NAMED | {"D": "absent"}}
    secret_env = {"A": "1", "B": "", "D": "4", "NVIDIA_VISIBLE_DEVICES": "all"}
    job = submit_with_env(developer, secret_env, **keys)
    assert given(job) == {"A": "1", "B": "", "D": "4", "HF_TOKEN": OWN}
    assert (job.spec.env, job.spec.expanded_env) == ({"C": "kept"}, [])
    assert "NVIDIA_VISIBLE_DEVICES is not used" in job.warnings[0]


@pytest.mark.parametrize("job_set", ["", "nightly"], ids=["alone", "retry"])
def test_only_its_owner_runs_a_job_again_with_its_env_file(developer, colleague, operator, job_set):
    job = failed(submit_with_env(developer, {"KEY": OWN}, job_set=job_set))
    for actor in (colleague, operator):
        with pytest.raises(InputError, match=r"got KEY from an env file\. Only developer"):
            again(job, actor)
    assert given(again(job, developer)) == {"KEY": OWN}
    clone = browser_of(colleague).get(f"/new/file/?clone={job.pk}").text
    assert "got KEY from an env file, whose values are never copied" in clone and OWN not in clone


def test_an_env_file_is_erased_30_days_after_its_last_run(developer, clock):
    job = failed(submit_with_env(developer, {"KEY": OWN}))
    clock.advance(days=29)
    second = again(job, developer)
    clock.advance(days=40)
    retention.sweep()
    assert given(second) == {"KEY": OWN}
    failed(Job.objects.get(pk=second.pk))
    clock.advance(days=31)
    retention.sweep()
    assert not EnvFile.objects.exists()
    with pytest.raises(InputError, match="erased 30 days after its last run"):
        again(job, developer)


def test_an_archived_teams_secrets_are_erased_after_30_days(research, of_team, personal, clock):
    type(research).objects.filter(pk=research.pk).update(archived_at=clock.now)
    for days, left in ((29, 2), (2, 1)):
        clock.now += timedelta(days=days)
        retention.sweep()
        assert Secret.objects.count() == left


def test_a_sweep_shares_one_env_file_and_a_repeated_key_compares_its_values(developer, settings):
    api, key = api_of(developer), {"Idempotency-Key": "once"}
    body = {"text": job_file("echo ${seed}"), "sweep": {"seed": "1..3"}, "secret_env": {"KEY": OWN}}
    answers = [post_json(api, "jobs/", each, **key) for each in (body, body, body | {"secret_env": {"KEY": TEAMS}})]
    assert [each.status_code for each in answers] == [201, 200, 409]
    assert [given(job) for job in Job.objects.all()] == [{"KEY": OWN}] * 3 and EnvFile.objects.count() == 1
    before = SubmitRequest("", secret_env={"KEY": OWN}).fingerprint
    settings.SECRET_KEY = "another"
    assert SubmitRequest("", secret_env={"KEY": OWN}).fingerprint != before


@pytest.mark.parametrize(
    "secret_env, said",
    [
        ({f"{OWN} x": ["a"]}, "A variable's name"),
        ({"JOBDECK_TOKEN": OWN}, "set by Jobdeck"),
        ({"KEY": {"a": OWN}}, "Not a valid string"),
        ({f"KEY{n}": OWN * 4000 for n in range(10)}, "512 KiB"),
        (OWN, "Expected a dictionary"),
    ],
    ids=["name", "reserved", "no-text", "large", "no-mapping"],
)
def test_wrong_secret_variables_are_refused_without_being_repeated(developer, secret_env, said):
    answer = post_json(api_of(developer), "jobs/", {"text": job_file(), "secret_env": secret_env})
    assert answer.status_code == 400 and said in answer.text and OWN not in answer.text


def test_manifests_and_schedules_refuse_an_env_file(developer):
    with pytest.raises(InputError, match="A manifest's pods cannot be given an env file"):
        submit_request(developer, SubmitRequest(yaml.dump(job_manifest()), secret_env={"KEY": OWN}))
    body = {"cron_expression": "0 2 * * *", "job": {"text": job_file(), "secret_env": {"KEY": OWN}}}
    assert "A schedule keeps no env file" in post_json(api_of(developer), "schedules/", body).text


def test_a_skypilot_task_takes_stored_secrets_and_an_env_file(developer, personal):
    task = f"run: x\nresources: {{image_id: 'docker:{BUSYBOX}'}}\nenvs: {{API_KEY: }}\nsecrets: {{HF_TOKEN: , DB: }}"
    with pytest.raises(InputError, match="jobdeck secret set db"):
        submit_request(developer, SubmitRequest(task, secret_env={"API_KEY": "a"}))
    job = submit_request(developer, SubmitRequest(task, secret_env={"API_KEY": "a", "DB": "b"}))
    assert (given(job), job.spec.env) == ({"HF_TOKEN": OWN, "API_KEY": "a", "DB": "b"}, {})


def test_rays_client_names_secrets_in_its_runtime_env(developer, personal):
    request = JobSubmitRequest(entrypoint="true", runtime_env={"image_uri": BUSYBOX, "secrets": NAMED})
    ray_jobs.submit(request, "research", "", actor=developer)
    job = Job.objects.get()
    assert given(job) == {"HF_TOKEN": OWN} and "secrets" not in job.spec.runtime_env


def test_workspaces_schedules_and_service_tokens_get_their_owners_secrets(research, developer, lead, personal, of_team):
    workspace = workspaces.create("dev", {"image": BUSYBOX, "job_keys": {"secrets": NAMED}}, actor=developer)
    request = SubmitRequest(job_file(name="scheduled", secrets=NAMED))
    schedules.run_now(
        schedules.create(schedules.ScheduleSettings("0 2 * * *"), request, actor=developer)[0], actor=developer
    )
    assert given(workspace.job) == given(Job.objects.get(name="scheduled")) == {"HF_TOKEN": OWN}
    service_tokens.create("ci", research, Role.MEMBER, None, actor=lead)
    assert holders(submit(User.objects.get(is_service=True), secrets=NAMED)) == {"HF_TOKEN": "research"}


def test_a_stored_template_says_that_it_gets_a_personal_secret(research, developer, lead, personal):
    library.save("train", job_file(secrets=NAMED), department=research, is_public=False, actor=lead)
    job = submit_request(developer, from_template("train", SubmitRequest(""), actor=developer))
    assert job.warnings == ["Secret hf-token: template train gets your personal one."]


def test_a_plain_variable_that_looks_like_a_secret_is_pointed_to_the_command(developer):
    [warning] = submit(developer, env_vars={"WANDB_API_KEY": OWN, "EOS_TOKEN": "</s>", "HF_TOKEN": ""}).warnings
    assert "jobdeck secret set WANDB_API_KEY" in warning and OWN not in warning


@pytest.mark.parametrize("name", ["HF_TOKEN", "OPENAI_API_KEY", "AWS_ACCESS_KEY_ID", "PGPASSWORD", "client_secret"])
def test_names_that_look_like_secrets(name):
    assert looks_like_a_secret(name)


@pytest.mark.parametrize("name", ["EOS_TOKEN", "pad_token_id", "MAX_TOKENS", "SORT_KEY", "MONKEY", "KEY_FILE"])
def test_names_that_do_not(name):
    assert not looks_like_a_secret(name)
