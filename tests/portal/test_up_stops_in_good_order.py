import sys

from tests.helpers import wait_for

# The real `jobdeck up`, whose poll is under way when the signal comes, and needs a thread afterwards.
WITH_A_SLOW_POLL = """
import pathlib, sys, time
from concurrent.futures import ThreadPoolExecutor
from celery.signals import task_prerun
from portal.cli.main import app

@task_prerun.connect
def hold(task, **_):
    if task.name == "jobs.tasks.poll":
        from celery.worker import state
        pathlib.Path("began").touch()
        while state.should_stop is None:
            time.sleep(0.05)
        time.sleep(1)  # the task's length
        ThreadPoolExecutor().submit(pathlib.Path("ended").touch).result()

app(sys.argv[1:])
"""


def test_a_task_that_is_under_way_runs_to_its_end(start_portal):
    portal = start_portal().up(command=(sys.executable, "-c", WITH_A_SLOW_POLL))
    wait_for((portal.folder / "began").exists)
    portal.process.terminate()
    assert portal.process.wait() == 0
    assert (portal.folder / "ended").exists()
