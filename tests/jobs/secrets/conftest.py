import pytest
from django.apps import apps

from jobs.secrets import actions
from jobs.submit.request import SubmitRequest
from portal.core.models import User
from quotas.departments import actions as departments
from quotas.spec.departments import Role
from tests.helpers import job_file, submit_request

OWN, TEAMS, COLLEAGUES = "own-3f9a1c77e2", "teams-8b41d0aa95", "colleagues-c0ffee1234"
NAMED = {"HF_TOKEN": "hf-token"}


@pytest.fixture
def lead(research, colleague, operator):
    user = User.objects.create_user("lead")
    members = {"developer": Role.MEMBER, "colleague": Role.MEMBER, "lead": Role.OWNER}
    departments.change_department(research, members=members, actor=operator)
    return user


@pytest.fixture
def personal(developer):
    return actions.store("HF_TOKEN", OWN, actor=developer)[0].secret


@pytest.fixture
def of_team(lead):
    return actions.store("hf-token", TEAMS, "research", actor=lead)[0].secret


def submit_with_env(user, secret_env, *arguments, **keys):
    return submit_request(user, SubmitRequest(job_file(*arguments, **keys), secret_env=secret_env))


def holders(job):
    return {variable: source.holder or source.kind for variable, source in job.spec.stored_secrets.items()}


def whole_database():
    return str([list(model._base_manager.values_list()) for model in apps.get_models()])
