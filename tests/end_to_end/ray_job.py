"""A real Ray job whose driver runs whatever it is told next."""

from functools import partial

from tests import helpers
from tests.helpers import RAY_IMAGE, job_file

wait_for = partial(helpers.wait_for, seconds=240, every=0.5)  # asking more often takes the CPU that Ray needs

DRIVER = """
import itertools, os, time, ray
from ray.autoscaler.sdk import request_resources
from ray.util import placement_group, remove_placement_group

def where():
    return os.environ["JOBDECK_GROUP"] + "-" + os.environ["JOBDECK_INDEX"]

@ray.remote
def task(seconds=0):
    time.sleep(seconds)
    return where()

@ray.remote
def large():
    return bytes(2**21)

@ray.remote
class Actor:
    def where(self):
        return where()

ray.init(logging_level="ERROR", log_to_driver=False)
for number in itertools.count(1):
    while not os.path.exists(f"/tmp/step-{number}"):
        time.sleep(0.05)
    said = None
    exec(open(f"/tmp/step-{number}").read())
    print(f"step {number}: {said}")
"""


class RayJob:
    def __init__(self, portal, kube, queue, groups, image=RAY_IMAGE, idle_s=None):
        size = {"required_resources": {"CPU": "100m", "memory": "1536Mi"}}
        config = {"head_node": {"required_resources": {"CPU": "100m", "memory": "3Gi"}}}
        config["worker_nodes"] = [size | {"name": name, "min_nodes": 0} | keys for name, keys in groups.items()]
        config["flags"] = {"idle_termination_seconds": idle_s}
        keys = {"kind": "ray", "image_uri": image, "files": {"main.py": DRIVER}, "queue": queue, "grace_period_s": 3}
        self.portal, self.kube, self.steps = portal, kube, 0
        self.id = portal.submit(job_file("python main.py", name="bursty", compute_config=config, **keys))
        portal.wait_for_state(self.id, "running")

    def tell(self, code):
        self.steps += 1
        [head] = [name for name, label in self._pods() if label == "head"]
        self.kube.execute(head, "sh", "-c", f'echo "$1" >/tmp/next; mv /tmp/next /tmp/step-{self.steps}', "sh", code)

    def answer(self):
        start = f"step {self.steps}: "

        def lines():
            assert (job := self.portal.job(self.id))["state"] == "running", job["reason"]
            return [line for line in self.portal.log(self.id) if line.startswith(start)]

        return wait_for(lines)[0].removeprefix(start)

    def do(self, code):
        self.tell(code)
        return self.answer()

    def _pods(self):
        for pod in self.kube.items("pods"):
            name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
            index = labels.get("jobdeck.io/index")
            if labels["jobdeck.io/job"] == self.id:
                yield name, labels["jobdeck.io/group"] + (f"-{index}" if index else "")

    @property
    def workers(self):
        """As the cluster has them."""
        return sorted(label for _, label in self._pods() if label != "head")

    def wait_for_workers(self, *labels):
        wait_for(lambda: self.workers == sorted(labels))

    @property
    def autoscaling(self):
        return self.portal.job(self.id)["attempts"][-1]["autoscaling"] or {"history": [], "obstacles": []}

    def wait_for_counts(self, wanted, granted, busy):
        counts = {"wanted": wanted, "granted": granted, "busy": busy}
        wait_for(lambda: any(each.items() >= counts.items() for each in self.autoscaling["history"][-1:]))

    def wait_for_obstacle(self, words):
        wait_for(lambda: any(words in each["message"] for each in self.autoscaling["obstacles"]))

    def end(self):
        self.tell("raise SystemExit")
        job = self.portal.wait_for_state(self.id, "succeeded")
        wait_for(lambda: not [name for name in self.kube.leftovers() if self.id in name])
        return job
