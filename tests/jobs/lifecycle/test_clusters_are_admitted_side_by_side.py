import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections

from jobs.lifecycle import admission, cluster_groups
from jobs.models import Attempt
from quotas.billing import budgets
from quotas.departments import actions
from quotas.models import Cluster
from tests.helpers import admit, submit, wait_for


@pytest.fixture(autouse=True)
def clusters(transactional_db, operator):
    found = {name: Cluster.objects.create(name=name, backend="kubernetes", capacity={"cpu": 1000}) for name in "abc"}
    for name in ("a", "b", "ab", "c"):
        actions.create_department(name, pod_profile={"clusters": list(name)}, budget=100, actor=operator)
    return found


def groups():
    names = dict(Cluster.objects.values_list("pk", "name"))
    return ["".join(sorted(names[key] for key in each.clusters)) for each in cluster_groups.with_waiting_claims()]


def test_a_queue_joins_its_clusters_only_while_its_jobs_wait(operator):
    admit(submit(operator, queue="ab"))
    for queue in "abc":
        submit(operator, queue=queue, cpu="1")
    assert groups() == ["a", "b", "c"]
    submit(operator, queue="ab")
    assert groups() == ["ab", "c"]


def test_a_queue_that_was_moved_stays_with_the_cluster_where_its_job_runs(operator):
    job = admit(submit(operator, queue="c"))
    actions.change_department(job.queue, pod_profile={"clusters": ["a"]}, actor=operator)
    submit(operator, queue="c")
    assert groups() == ["ac"]


@pytest.fixture
def in_a_thread():
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer.")

    def run(work, *arguments, **options):
        with contextlib.closing(connections["default"]):
            return work(*arguments, **options)

    with ThreadPoolExecutor(4) as pool:
        yield lambda *arguments, **options: pool.submit(run, *arguments, **options)


@pytest.fixture
def long_pass_on_a(clusters, operator, in_a_thread, monkeypatch):
    """It has its snapshot, and goes on when the test sets the event."""
    decide, has_begun, may_end = admission.decide, threading.Event(), threading.Event()

    def slowly(snapshot, now):
        if [each.name for each in snapshot.clusters] == ["a"]:
            has_begun.set()
            assert may_end.wait(60)
        return decide(snapshot, now)

    monkeypatch.setattr(admission, "decide", slowly)
    submit(operator, queue="a", cpu="1", name="first")
    in_a_thread(admission.admit_soon_on, clusters["a"].pk)
    assert has_begun.wait(60)
    yield may_end
    may_end.set()


def places():
    return dict(Attempt.objects.values_list("job__name", "cluster__name"))


def someone_waits_for_a_lock():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
        return cursor.fetchone()[0]


def test_a_long_pass_on_one_cluster_does_not_delay_another(clusters, operator, long_pass_on_a, in_a_thread):
    in_a_thread(budgets.check).result(60)
    submit(operator, queue="b", name="other")
    in_a_thread(admission.admit_soon_on, clusters["b"].pk).result(60)
    assert places() == {"first": None, "other": "b"}


def test_a_queue_of_both_waits_for_it_and_gets_no_room_twice(clusters, operator, long_pass_on_a, in_a_thread):
    submit(operator, queue="ab", cpu="1", name="either")
    second = in_a_thread(admission._admit_on, clusters["b"].pk)
    wait_for(someone_waits_for_a_lock)
    long_pass_on_a.set()
    second.result(60)
    assert places() == {"first": "a", "either": "b"}


def test_a_change_of_the_tree_waits_for_it(operator, long_pass_on_a, in_a_thread):
    change = in_a_thread(actions.create_department, "new", actor=operator)
    wait_for(someone_waits_for_a_lock)
    long_pass_on_a.set()
    assert change.result(60).name == "new"
