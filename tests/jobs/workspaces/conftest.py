import pytest
from django.utils import timezone

from jobs.diagnosis.workspace_tools import Inspection
from jobs.kinds.base import attempt_name
from jobs.models import Job, Workspace
from jobs.workspaces import actions
from quotas.departments import actions as departments
from tests.helpers import BUSYBOX, admit


@pytest.fixture
def create(cluster, developer):
    return lambda name="dev", actor=developer, **given: actions.create(name, {"image": BUSYBOX} | given, actor=actor)


@pytest.fixture
def set_profile(research, operator):
    return lambda **profile: departments.change_department(research, pod_profile=profile, actor=operator)


def as_running(workspace, programs=("jupyter-lab", "rsync", "sshd"), user="ray"):
    """As its pods and its first inspection would leave it."""
    admit(workspace.job)
    Job.objects.filter(pk=workspace.job_id).update(state="running")
    seen = {"user": user, "programs": list(programs), "home_entries": ["notes.txt", "project/"], "home_entry_count": 5}
    inspection = Inspection(attempt_name=attempt_name(workspace.job_id, 1), at=timezone.now(), **seen)
    Workspace.objects.filter(pk=workspace.pk).update(inspection=inspection, active_at=timezone.now())
    return Workspace.objects.get(pk=workspace.pk)
