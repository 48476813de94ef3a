"""TensorFlow, JAX, Open MPI and Spark themselves, with pods on both nodes of a `restricted` namespace."""

import json
import re

import pytest
from playwright.sync_api import expect

from portal.text.quantities import parse_cpu
from tests.end_to_end.inside import execute, open_app
from tests.helpers import job_file, wait_for
from tests.services.browser import SCREENSHOTS
from tests.services.cluster import Kube

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]  # the first to need an image builds it

KERAS_FAILS = """\
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
for step in range(2):
    if step and strategy.cluster_resolver.task_id == 1:
        raise ValueError("a bad batch")
    strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None)
"""
PARAMETER_SERVER = """\
import tensorflow as tf
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
print(f"task {resolver.task_type}:{resolver.task_id}")
if resolver.task_type in ("worker", "ps"):
    tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, protocol="grpc").join()
if resolver.task_type == "chief":
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    with strategy.scope():
        total = tf.Variable(0)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    step = tf.function(lambda: total.assign_add(1))
    for _ in range(5):
        coordinator.schedule(step)
    coordinator.join()
    print(f"{int(total)} steps on {total.device}")
"""
JAX_FAILS = """\
import jax
from jax.experimental.multihost_utils import process_allgather
jax.distributed.initialize()
for step in range(2):
    if step and jax.process_index() == FAILING:
        raise ValueError("a bad batch")
    process_allgather(step)
"""
ALLREDUCE = """\
import os
from mpi4py import MPI
world = MPI.COMM_WORLD
print(f"rank {world.rank} in worker-{os.environ['JOBDECK_INDEX']}: the sum is {world.allreduce(world.rank + 1)}")
"""
ONE_RANK = """\
import os
from mpi4py import MPI
MPI.COMM_WORLD.barrier()
if MPI.COMM_WORLD.rank == 3:
    {}
MPI.COMM_WORLD.barrier()
"""
SHUFFLES_AND_STAYS = """\
import re, subprocess, threading
from pyspark.sql import SparkSession
context = SparkSession.builder.appName("by-rest").getOrCreate().sparkContext
print("sums:", sorted(context.parallelize(range(100), 8).map(lambda n: (n % 2, n)).reduceByKey(int.__add__).collect()))
join = f"spark-class org.apache.spark.deploy.worker.Worker -d /tmp/guest -h localhost {context.master} 2>&1"
guest = subprocess.Popen(f"SPARK_CONF_DIR=/none exec {join}", shell=True, stdout=subprocess.PIPE, text=True)
print("without the secret:", next(line for line in guest.stdout if re.search("registered with|SaslMessage", line)))
guest.kill()
threading.Event().wait()
"""
TASK_FAILS = """\
from pyspark.sql import SparkSession
def check(record):
    raise ValueError("a bad record")
SparkSession.builder.getOrCreate().sparkContext.parallelize([1], 1).map(check).collect()
"""
SPARK_MS = 300_000  # five Java processes start, on what may be two cores


@pytest.fixture(scope="module")
def portal(start_portal, kubeconfig):
    return start_portal().up("--kubeconfig", kubeconfig)


@pytest.fixture(scope="module")
def over_half_a_node(admin_kubeconfig):
    """In whole CPUs. Two pods of that size cannot share a node."""
    node = Kube(admin_kubeconfig).get("/api/v1/nodes")["items"][0]
    return str(parse_cpu(node["status"]["allocatable"]["cpu"]) // 2000 + 1)


@pytest.fixture
def submit_form(portal, provide, sign_in, over_half_a_node):
    """Submits a built-in template with its two workers on two nodes, and gives the job's page and id."""
    job_ids = []

    def submit(template, fields=None, image=None):
        provide(f"{image or template}-image")
        page = sign_in(portal)
        page.goto(f"/new/template/{template}/")
        page.get_by_label("Image", exact=True).fill(f"test.local/{image or template}:1")
        page.get_by_label(re.compile("(CPU|Cores) per")).fill(over_half_a_node)
        for label, value in (fields or {}).items():
            page.get_by_label(label, exact=True).fill(value)
        expect(page.locator("#verdict")).to_be_visible()
        page.screenshot(path=SCREENSHOTS / f"form-{template}.png", full_page=True)
        page.get_by_role("button", name="Submit job").click()
        page.wait_for_url(re.compile(r"/jobs/\w{12}/"))
        job_ids.append(re.search(r"/jobs/(\w+)/", page.url)[1])
        return page, job_ids[-1]

    yield submit
    for job_id in job_ids:
        portal.api.post(f"jobs/{job_id}/cancel/")


def expect_end(page, state, words=""):
    expect(page.locator("#status .state")).to_have_text(re.compile("Succeeded|Failed"), timeout=SPARK_MS)
    assert page.locator("#status .state").inner_text().strip().lower() == state, page.locator("#status").inner_text()
    expect(page.locator("#status")).to_contain_text(words, timeout=5000)


def nodes_of_workers(portal, job_id):
    return {pod["node"] for pod in portal.job(job_id)["attempts"][-1]["pods"] if pod["group"] != "head"}


@pytest.mark.parametrize("template", ["tensorflow", "jax"])
def test_two_pods_train_one_model(portal, submit_form, template):
    page, job_id = submit_form(template)
    expect_end(page, "succeeded")
    first, second = (line for line in portal.log(job_id) if line.startswith("step 200 on 2 "))
    assert first == second  # although each has data of its own
    assert float(first.split()[-1]) < 0.1
    assert len(nodes_of_workers(portal, job_id)) == 2


@pytest.mark.parametrize(
    ("template", "script", "named"),
    [
        ("tensorflow", KERAS_FAILS, "Task worker:1 failed first. Pod worker-1"),
        ("jax", JAX_FAILS.replace("FAILING", "1"), "Process 1 failed first. Pod process-1"),
        ("jax", JAX_FAILS.replace("FAILING", "0"), "Process 0 failed first. Pod process-0"),
    ],
    ids=["tensorflow", "jax", "jax-coordinator"],
)
def test_the_page_names_the_trainer_that_failed(submit_form, template, script, named):
    page, _ = submit_form(template, {"Training script": script})
    expect_end(page, "failed", f"{named} exited with code 1. ValueError: a bad batch")


def test_a_chief_trains_with_a_parameter_server_that_never_ends(portal, provide):
    provide("tensorflow-image")
    size = {"CPU": 0.2, "memory": "1Gi"}
    groups = [{"name": name, "required_resources": size} for name in ("chief", "ps", "worker", "evaluator")]
    keys = {"image_uri": "test.local/tensorflow:1", "compute_config": {"worker_nodes": groups}}
    job_id = portal.submit(job_file("python main.py", kind="tensorflow", files={"main.py": PARAMETER_SERVER}, **keys))
    portal.wait_for_state(job_id, "succeeded")
    expected = {"task chief:0", "task ps:0", "task worker:0", "5 steps on /job:ps/replica:0/task:0/device:CPU:0"}
    assert expected <= set(portal.log(job_id))


@pytest.mark.parametrize("image", ["mpi", "mpi4"])
class TestOpenMpi:
    def run(self, submit_form, image, script):
        fields = {"Command": "mpirun python3 main.py", "Python script": script}
        return submit_form("mpi", fields | {"Ranks per worker": "2", "Memory per worker": "256Mi"}, image)

    def test_four_ranks_add_up(self, portal, submit_form, image):
        page, job_id = self.run(submit_form, image, ALLREDUCE)
        expect_end(page, "succeeded")
        assert {f"rank {rank} in worker-{rank // 2}: the sum is 10" for rank in range(4)} <= set(portal.log(job_id))
        assert len(nodes_of_workers(portal, job_id)) == 2

    @pytest.mark.parametrize(
        ("statement", "words"),
        [
            ('raise ValueError("a bad batch")', "1. ValueError: a bad batch"),
            ("raise SystemExit(3)", ""),
            ("os._exit(3)", ""),  # mpirun's code may be that of a rank that lost this one
            ("os.kill(os.getpid(), 11)", ""),
        ],
        ids=["exception", "system-exit", "exit", "signal"],
    )
    def test_the_page_names_the_rank_that_failed(self, submit_form, image, statement, words):
        page, _ = self.run(submit_form, image, ONE_RANK.format(statement))
        expect_end(page, "failed", f"Rank 3 failed first, in pod worker-1. Pod head exited with code {words}")
        expect(page.locator("div:has(> .badge:text-is('Failed first')) > a")).to_have_text("worker-1")

    def test_a_rank_that_runs_out_of_memory_is_not_put_down_to_the_head(self, submit_form, image):
        page, _ = self.run(submit_form, image, ONE_RANK.format('b"x" * 2**30'))
        expect_end(page, "failed", "Pod worker-1 ran out of its 256")

    def test_a_worker_runs_only_what_comes_with_the_token(self, portal, provide, image):
        provide(f"{image}-image")
        wrong = 'JOBDECK_MPI_TOKEN=$(echo "$JOBDECK_MPI_TOKEN" | tr -c "\\n" x)'
        script = f"{wrong} mpirun touch /tmp/ran-wrong; echo; mpirun sh -c 'touch /tmp/ran-right; echo /tmp/ran-*'"
        job_id = portal.submit(job_file(script, kind="mpi", image_uri=f"test.local/{image}:1", memory="256Mi"))
        portal.wait_for_state(job_id, "succeeded")
        assert "/tmp/ran-right" in portal.log(job_id)
        assert any("refused the command" in line for line in portal.log(job_id))


@pytest.mark.parametrize(("kind", "lacking"), [("mpi", "Open MPI's mpirun"), ("spark", "bash")])
def test_an_image_without_the_framework_is_not_tried_again(portal, kind, lacking):
    job_id = portal.submit(job_file(kind=kind, memory="1Gi", max_retries=3))
    job = portal.wait_for_state(job_id, "failed")
    assert f"The image test.local/busybox:1 does not have {lacking}." in job["reason"]
    assert len(job["attempts"]) == 1


def test_spark_counts_by_key(portal, submit_form):
    page, job_id = submit_form("spark")
    expect_end(page, "succeeded")
    log = portal.log(job_id)
    assert {"333334 numbers leave 0 when divided by 3", "333333 numbers leave 2 when divided by 3"} <= set(log)
    assert not [line for line in log if "Exception" in line]
    assert len(nodes_of_workers(portal, job_id)) == 2


def test_sparks_ui_shows_a_shuffle_between_nodes_until_a_worker_fails(portal, submit_form):
    for_both_executors = "spark.scheduler.maxRegisteredResourcesWaitingTime=300s"
    page, job_id = submit_form("spark", {"PySpark script": SHUFFLES_AND_STAYS, "Settings": for_both_executors})
    expect(page.locator("#log")).to_contain_text("sums: [(0, 2450), (1, 2500)]", timeout=SPARK_MS)
    assert len(nodes_of_workers(portal, job_id)) == 2

    ui = open_app(page, "Spark UI")
    expect(ui).to_have_title(re.compile("by-rest"))
    ui.get_by_role("link", name="Stages", exact=True).click()
    expect(ui.locator("#completedStage-table")).to_contain_text("reduceByKey")
    ui.screenshot(path=SCREENSHOTS / "spark-ui.png")

    def ask(path):
        return ui.evaluate("(path) => fetch(path).then((answer) => answer.json())", f"/api/v1/applications{path}")

    application = ask("")[0]["id"]
    wait_for(lambda: sum(each["totalShuffleWrite"] > 0 for each in ask(f"/{application}/executors")) == 2)
    token = execute(portal, job_id, "printf %s $JOBDECK_SPARK_SECRET").stdout.decode()
    assert token and token not in json.dumps(ask(f"/{application}/environment")) + "\n".join(portal.log(job_id))

    # Neither the UI nor, without the secret, the master is open to other pods.
    reach = (
        "for port in 4040 8080 6066 7077; do bash -c ': </dev/tcp/${JOBDECK_SPARK_MASTER%:*}/'$port && echo $port; done"
    )
    assert execute(portal, job_id, reach, "--pod", "worker-0").stdout.split() == [b"7077"]
    [answer] = wait_for(lambda: [line for line in portal.log(job_id) if line.startswith("without the secret:")])
    assert "Expected SaslMessage" in answer

    execute(portal, job_id, "pkill -KILL -f '[j]ava .*deploy.worker.Worker'", "--pod", "worker-1")
    expect_end(page, "failed", "Pod worker-1 was killed with SIGKILL")


def test_the_page_names_the_pod_of_the_task_that_spark_gave_up(submit_form):
    fields = {"PySpark script": TASK_FAILS, "Executors": "1", "Settings": "spark.log.level=INFO"}
    page, _ = submit_form("spark", fields)
    words = "A task failed in pod worker-0, and Spark gave it up. Pod head exited with code 1. ValueError: a bad record"
    expect_end(page, "failed", words)
