"""A pod has a second container, which must not get it refused where one container would be let in."""

import pytest

from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.models import Namespace
from jobs.sizing.namespace_policy import LimitRange, NamespacePolicy
from quotas.formats.pods import pod_demand
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file, job_file, poll_until, story, submit


def pod_in(policy, **profile):
    spec = from_file(job_file(cpu="2", memory="1Gi")).spec
    terms = {"rules": policy.rules_for(spec, has_checkpoint=False), "output_wait_s": 60}
    job = rendering.render(LaunchSpec("here", "a" * 12, 1, "ns", spec, PodProfile(**profile), "t", **terms))[-1]
    return job["spec"]["template"]["spec"]


def test_where_nothing_counts_limits_the_job_has_all_that_it_asked_for():
    main, sidecar = (each["resources"] for each in pod_in(NamespacePolicy())["containers"])
    assert main == {"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}
    assert sidecar == {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": "32Mi"}}


@pytest.mark.parametrize(
    ("policy", "profile"),
    [
        (NamespacePolicy(needs_limits=["cpu", "memory"]), {}),
        (NamespacePolicy(limit_ranges=[LimitRange(name="a", type="Pod", max={"cpu": "2", "memory": "1Gi"})]), {}),
        (NamespacePolicy(limit_ranges=[LimitRange(name="a", maxLimitRequestRatio={"cpu": "2", "memory": "1"})]), {}),
        (NamespacePolicy(), {"limit_cpu": True}),
    ],
)
def test_where_limits_count_the_two_add_up_to_what_was_asked(policy, profile):
    pod = pod_in(policy, **profile)
    assert all(each["resources"]["requests"] == each["resources"]["limits"] for each in pod["containers"])
    assert (pod_demand(pod)["cpu"], pod_demand(pod)["memory"]) == (2000, 2**30)


def test_a_job_that_exactly_fills_a_resource_quota_runs(developer, api_server, kube):
    kube.set_quota({"limits.cpu": "400m", "limits.memory": "512Mi", "requests.cpu": "400m", "requests.memory": "512Mi"})
    Namespace.objects.update(read_at=None)
    job = submit(developer, "sleep 300", kind="pytorch", pods=2, cpu="200m", memory="256Mi")
    poll_until(job, "running")
    assert story(job) == [("", None)]


@pytest.mark.parametrize("may_read", [True, False])
@pytest.mark.parametrize(
    "item", [{"min": {"cpu": "10m", "memory": "40Mi"}}, {"maxLimitRequestRatio": {"memory": "2"}}], ids=["min", "ratio"]
)
def test_a_limit_range_that_wants_requests_of_every_container(developer, api_server, kube, item, may_read):
    kube.set_limit_range(**item)
    Namespace.objects.update(read_at=None)
    api_server.fault = lambda it: not may_read and "limitranges" in it.path and it.refuse(403)
    job = submit(developer)
    poll_until(job, "succeeded")
    assert story(job) == [("moved", "moved")] * (not may_read) + [("succeeded", None)]
