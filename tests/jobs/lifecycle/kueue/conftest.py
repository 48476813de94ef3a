"""The tests play Kueue's part, on its real CRDs, with the Workload states that v0.19.2 was seen to write."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from jobs.clusters import kueue_admission
from quotas.departments import actions
from quotas.models import Cluster, Department
from quotas.spec.departments import Role

STATES = json.loads(Path(__file__).with_name("workload-states.json").read_text())
API = "kueue.x-k8s.io/v1beta2"
MERGE = {"Content-Type": "application/merge-patch+json"}


class Kueue:
    def __init__(self, kube):
        self.kube, self.made = kube, []

    def create(self, kind, name, *, is_namespaced=False, metadata=None, **body):
        path = self.kube.custom_path(API, kind, is_namespaced=is_namespaced)
        body = {"apiVersion": API, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}
        response = self.kube.request("POST", f"{path}?fieldValidation=Strict", body)
        assert response.status == 201, response.data
        self.made.append(f"{path}/{name}")
        return json.loads(response.data)

    def quota(self, nominal):
        flavor = {"name": "default-flavor", "resources": [{"name": "cpu", "nominalQuota": nominal}]}
        return [{"coveredResources": ["cpu"], "flavors": [flavor]}]

    def make_workload(self, name, template, count=1, queue="a"):
        pod_sets = [{"name": "main", "count": count, "template": template}]
        return self.create("Workload", name, is_namespaced=True, spec={"queueName": queue, "podSets": pod_sets})

    def write(self, name, state, *, preemptor="unknown", cluster_queue="department-a"):
        """Conditions that keep their status keep their time, and the others change now."""
        path = f"{self.kube.custom_path(API, 'Workload')}/{name}"
        workload = json.loads(self.kube.request("GET", path).data)
        text = re.sub(r"\(UID: [-\w]+", f"(UID: {preemptor}", json.dumps(STATES[state]))
        status = json.loads(text.replace('"department-a"', f'"{cluster_queue}"'))
        before = {(each["type"], each["status"]): each for each in workload.get("status", {}).get("conditions", [])}
        for each in status["conditions"]:
            now = {"lastTransitionTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
            each["lastTransitionTime"] = before.get((each["type"], each["status"]), now)["lastTransitionTime"]
        response = self.kube.request("PUT", f"{path}/status?fieldValidation=Strict", workload | {"status": status})
        assert response.status == 200, response.data

    def suspend(self, job, is_suspended):
        response = self.kube.request("PATCH", self.kube.path(f"jobs/{job}"), {"spec": {"suspend": is_suspended}}, MERGE)
        assert response.status == 200, response.data


@pytest.fixture
def kueue(kube, crds, api_server, operator, developer):
    """The cohort `lab`, with a queue `department-a` that the developer belongs to and a queue `department-b`."""
    crds("kueue-*")
    kueue = Kueue(kube)
    kueue.create("Cohort", "lab", spec={})
    kueue.create("WorkloadPriorityClass", "high", value=100)
    for name, nominal in (("a", "600m"), ("b", "400m")):
        spec = {"cohortName": "lab", "resourceGroups": kueue.quota(nominal)}
        kueue.create("ClusterQueue", f"department-{name}", spec=spec)
        kueue.create("LocalQueue", name, is_namespaced=True, spec={"clusterQueue": f"department-{name}"})
    kueue.warnings = kueue_admission.set_admission(Cluster.objects.get(), "kueue", actor=operator)
    actions.change_department(
        Department.objects.get(name="department-a"), members={"developer": Role.MEMBER}, actor=operator
    )
    yield kueue
    for path in kueue.made:
        kube.request("DELETE", path)
