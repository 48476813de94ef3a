"""The portal as a service account with only the rights that the connection test asks for."""

import json
from pathlib import Path

import pytest

from jobdeck.errors import InputError
from jobs import tasks
from jobs.clusters import inventory, registry
from jobs.models import Job
from portal.core.auth import groups
from quotas.departments import actions
from quotas.models import Cluster
from tests.helpers import api_of, browser_of, log_of, poll_until, poll_until_cleared, post_json, submit, wait_for

RBAC = "rbac.authorization.k8s.io"


class Account:
    def __init__(self, kube, admins, folder):
        self.kube, self.folder, self.kubeconfig, self.count = kube, folder, folder / "kubeconfig", 0
        kube.create("serviceaccounts", {"metadata": {"name": "portal"}})
        self.subject = {"kind": "ServiceAccount", "name": "portal", "namespace": kube.namespace}
        self.config = json.loads(admins.read_text())
        self.config["contexts"][0]["context"]["namespace"] = kube.namespace
        self.renew_token()
        self.use({"tokenFile": "token"})

    def use(self, credentials):
        self.config["users"][0]["user"] = credentials
        self.kubeconfig.write_text(json.dumps(self.config))

    def renew_token(self):
        """It lasts as long as the Secret that it is bound to."""
        self.count += 1
        self.kube.create("secrets", {"metadata": {"name": f"anchor-{self.count}"}})
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": f"anchor-{self.count}"}}
        answer = self.kube.request("POST", self.kube.path("serviceaccounts/portal/token"), {"spec": spec})
        self.token = json.loads(answer.data)["status"]["token"]
        (self.folder / "token").write_text(self.token)

    def revoke_token(self):
        self.kube.delete("secrets", f"anchor-{self.count}")

    def grant(self, rules, subject=None, *, everywhere=False):
        kind, name = "ClusterRole" if everywhere else "Role", f"{self.kube.namespace}-{len(str(rules))}"
        binding = {"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject or self.subject]}
        for made, body in ((kind, {"rules": rules}), (f"{kind}Binding", binding)):
            path = self.kube.custom_path(f"{RBAC}/v1", made, is_namespaced=not everywhere)
            assert self.kube.request("POST", path, {"metadata": {"name": name}, **body}).status == 201

    def grant_what_is_missing(self, cluster, operator):
        missing = [each for each in registry.test(cluster, actor=operator).missing if each.is_required]
        for everywhere in {not each.namespace for each in missing}:
            own = [each for each in missing if everywhere != bool(each.namespace)]
            rules = [{"apiGroups": [each.group], "resources": [each.resource], "verbs": [each.verb]} for each in own]
            self.grant(rules, everywhere=everywhere)
        wait_for(lambda: registry.test(cluster, actor=operator).is_usable)
        registry.change(cluster, {"state": "open"}, actor=operator)


@pytest.fixture
def account(tasks_run_inline, kube, admin_kubeconfig, tmp_path):
    kube.enforce("baseline")  # or its first job would take an attempt to find out
    return Account(kube, admin_kubeconfig, tmp_path)


@pytest.fixture
def cluster(account, operator):
    cluster, _ = registry.add("test", kubeconfig=str(account.kubeconfig), actor=operator)
    account.grant_what_is_missing(cluster, operator)
    return cluster


def test_the_connection_test_names_each_missing_permission_and_those_are_enough(account, kube, operator, developer):
    account.grant([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}])
    api = api_of(operator)
    added = post_json(api, "clusters/", {"name": "test", "kubeconfig": str(account.kubeconfig)}).json()
    missing = [each["summary"] for each in added["test"]["missing"]]
    assert (added["state"], added["default_namespace"]) == ("drained", kube.namespace)
    assert {f"{what} in namespace {kube.namespace}" for what in ("create jobs (batch)", "get pods/log")} <= set(missing)
    assert "list nodes in the whole cluster" in missing and f"list pods in namespace {kube.namespace}" not in missing

    account.grant_what_is_missing(Cluster.objects.get(), operator)
    job = submit(developer, "cat note", files={"note": "ran\n"})
    poll_until_cleared(job)
    assert (job.state, log_of(job)) == ("succeeded", ["ran"])
    pages = ("/clusters/test/", "/clusters/test/settings/", "/clusters/test/test/", "/api/v1/clusters/")
    assert not any(account.token in browser_of(operator).get(path).text for path in pages)


@pytest.mark.full
def test_a_revoked_token_is_replaced_and_no_job_is_lost_or_doubled(account, cluster, kube, operator, developer):
    registry.change(cluster, {"login_hint": "Run renew-token."}, actor=operator)
    running = submit(developer, "until [ -e /tmp/go ]; do sleep 0.1; done; echo once")
    poll_until(running, "running")
    account.revoke_token()
    wait_for(lambda: tasks.poll() or Cluster.objects.get().trouble == "credentials")
    waiting = submit(developer, "echo once")
    poll_until(waiting, lambda: [finding["code"] for finding in waiting.findings] == ["cluster-auth"])
    poll_until(running, lambda: "Cluster test turns the portal away" in running.reason)
    assert "Run renew-token." in browser_of(operator).get("/clusters/test/").text
    [pod] = kube.items("pods")
    kube.execute(pod["metadata"]["name"], "touch", "/tmp/go")
    wait_for(lambda: tasks.poll() or kube.items("pods")[0]["status"]["phase"] == "Succeeded")
    assert (Job.objects.get(pk=running.pk).state, len(kube.items("jobs"))) == ("running", 1)

    account.renew_token()
    for job in (running, waiting):
        poll_until_cleared(job)
        assert (job.state, job.attempt_count, log_of(job)) == ("succeeded", 1, ["once"])
    assert "Run renew-token." not in browser_of(operator).get("/clusters/test/").text


def test_with_impersonation_the_owners_rights_decide(account, cluster, kube, operator, developer):
    registry.change(cluster, {"impersonates": True, "impersonation_prefix": "oidc:"}, actor=operator)
    account.grant_what_is_missing(cluster, operator)
    refused = submit(developer, max_retries=2)
    poll_until_cleared(refused)
    assert (refused.state, refused.attempt_count, Cluster.objects.get().trouble) == ("failed", 1, "")
    assert 'User "oidc:developer" cannot create resource "jobs"' in refused.reason

    groups.set_group("runners", ["developer"], actor=operator)
    may_create = [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"]}]
    account.grant(may_create, {"kind": "Group", "name": "oidc:runners"})
    as_member = {"Impersonate-User": "anyone", "Impersonate-Group": "oidc:runners"}
    wait_for(lambda: kube.request("POST", kube.path("jobs"), {}, as_member).status != 403)
    poll_until(submit(developer), "succeeded")


def test_an_exec_plugin_runs_from_the_operators_file_and_never_from_text(account, cluster, operator, tmp_path):
    said = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    script = f"touch {tmp_path}/ran; echo '{json.dumps(said | {'status': {'token': account.token}})}'"
    account.use({"exec": {"apiVersion": said["apiVersion"], "command": "sh", "args": ["-c", script]}})
    with pytest.raises(InputError, match="text is never taken"):
        registry.add("pasted", kubeconfig=account.kubeconfig.read_text(), actor=operator)
    assert not Path(tmp_path, "ran").exists()
    assert registry.test(cluster, actor=operator).is_usable and Path(tmp_path, "ran").exists()


def test_a_job_that_gets_no_node_in_a_pool_moves_on_and_loses_no_retry(cluster, developer, research, operator):
    pools = {"owned": {"selector": {"pool": "none-has-this"}, "wait_s": "1s"}, "anywhere": {}}
    actions.change_department(research, pod_profile={"node_pools": pools, "overflow": list(pools)}, actor=operator)
    job = submit(developer, "echo ran")
    poll_until(job, "succeeded")
    assert list(job.attempts.values_list("admission__pool", "outcome")) == [
        ("owned", "moved"),
        ("anywhere", "succeeded"),
    ]


def test_a_capped_pool_takes_jobs_on_a_cluster_of_fixed_size(api_server, developer, research, operator):
    inventory.measure(Cluster.objects.get())
    pools = {"owned": {"max_pods": 1}, "rest": {}}
    actions.change_department(research, pod_profile={"node_pools": pools, "overflow": list(pools)}, actor=operator)
    jobs = [submit(developer, "sleep 600") for _ in pools]
    poll_until(jobs[0], "running")
    assert [job.attempts.get().admission.pool for job in jobs] == list(pools)


def test_a_missing_namespace_is_named_and_the_job_goes_to_the_next_cluster(
    tasks_run_inline, kube, admin_kubeconfig, developer, operator
):
    kubeconfig = admin_kubeconfig  # a role that is bound in each namespace has no rights in a missing one
    for name, namespace in (("lacking", "absent"), ("next", kube.namespace)):
        Cluster.objects.create(name=name, backend="kubernetes", kubeconfig=kubeconfig, default_namespace=namespace)
    checkup = registry.test(Cluster.objects.get(name="lacking"), actor=operator)
    assert (checkup.is_usable, checkup.missing_namespaces) == (False, ["absent"])
    free, pinned = submit(developer), submit(developer, cluster="lacking", max_retries=1)
    poll_until(free, "succeeded")
    poll_until(pinned, "failed")
    assert list(free.attempts.values_list("cluster__name", "outcome")) == [("lacking", "moved"), ("next", "succeeded")]
    assert (pinned.attempt_count, pinned.reason) == (1, "Cluster lacking has no namespace absent.")
