from itertools import zip_longest

from tests.end_to_end.flows import submit_ray_form_and_watch
from tests.helpers import ROOT, job_file, wait_for


def test_a_ray_job_is_submitted_and_watched_in_the_browser(cluster_portal, sign_in, kube):
    submit_ray_form_and_watch(cluster_portal, sign_in, kube)


def test_the_batch_example_succeeds(cluster_portal):
    result = cluster_portal.cli("submit", ROOT / "examples/batch-job.yaml", "--follow", "--raw")
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.splitlines()) == [f"pod {pod} counts {n}" for pod in (0, 1) for n in (1, 2, 3)]


def test_the_ray_example_succeeds(cluster_portal):
    result = cluster_portal.cli("submit", ROOT / "examples/ray-small-job.yaml", "--follow", "--raw")
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert (lines[0], lines[-1]) == ("starting", "workers: 2")


def test_the_whole_entrypoint_runs_inside_the_ray_job_behind_its_token(cluster_portal):
    """Pitfall 23: Ray sets this variable only within a job."""
    inside = '[ -n "$RAY_JOB_CONFIG_JSON_ENV_VAR" ] && echo inside'
    without_token = "wget -S -O- http://127.0.0.1:8265/api/jobs/ 2>&1 | grep -m1 -o 401"
    entrypoint = f"{inside} && {inside} && {without_token}; exit 7"
    text = job_file(
        entrypoint,
        kind="ray",
        image_uri="test.local/ray:1",
        compute_config={"head_node": {"required_resources": {"CPU": "200m"}}},
    )
    result = cluster_portal.cli("submit", "-", "--follow", "--raw", input=text)
    assert (result.returncode, result.stdout.splitlines()) == (1, ["inside", "inside", "401"])
    assert "Pod head exited with code 7." in result.stderr


def test_400_000_lines_survive_a_log_rotation(cluster_portal, kube):
    cluster_portal.set_queue(pod_profile={"namespace": kube.namespace})
    padding = "x" * 92
    # A first burst past the kubelet's 10 MiB, then a steady flow for longer than it takes to look at the size.
    lines = f"awk -v a=$1 -v b=$2 'BEGIN {{ for (n = a; n < b; n++) printf \"%06d {padding}\\n\", n }}'"
    flow = "for n in $(seq 100000 10000 390000); do say $n $((n + 10000)); sleep 0.5; done"
    job_id = cluster_portal.submit(job_file(f"say() {{ {lines}; }}; say 0 100000; {flow}; sleep 600"))
    cluster_portal.wait_for_state(job_id, "running")
    cluster_portal.set_queue(pod_profile={})
    wait_for(lambda: cluster_portal.api.get(f"jobs/{job_id}/log/?limit=1").json()["total"] >= 400_000, 120)

    pod = kube.items("pods")[0]["metadata"]["name"]
    assert kube.request("GET", kube.path(f"pods/{pod}/log?limitBytes=7")).data != b"000000 ", "It was not rotated."
    cluster_portal.cli("cancel", job_id)
    cluster_portal.wait_for_state(job_id, "cancelled")
    stored = cluster_portal.cli("logs", job_id, "--raw")
    assert stored.stderr == ""
    assert first_difference(stored.stdout.splitlines(), [f"{n:06d} {padding}" for n in range(400_000)]) is None


def first_difference(lines, expected):
    return next((pair for pair in zip_longest(lines, expected) if pair[0] != pair[1]), None)


def test_a_job_outlives_a_killed_portal(start_portal, kubeconfig):
    portal = start_portal().up("--kubeconfig", kubeconfig)
    job_id = portal.submit(job_file("for n in $(seq 40); do echo $n; sleep 0.25; done"))
    wait_for(lambda: portal.log(job_id))
    portal.process.kill()
    portal.process.wait()
    portal.up("--kubeconfig", kubeconfig).wait_for_state(job_id, "succeeded")
    assert portal.log(job_id) == [str(n) for n in range(1, 41)]
