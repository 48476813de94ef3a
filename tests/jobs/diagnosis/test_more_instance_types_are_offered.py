from jobs.clusters import machines
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Job
from tests.helpers import browser_of, submit
from tests.jobs.diagnosis.test_failures_and_delays_are_named import NO_OFFERING
from tests.jobs.lifecycle.test_states_under_races import show


def test_a_job_with_no_machine_on_offer_is_resubmitted_for_more_types_in_one_click(cluster, developer, operator):
    machines.change(cluster, policy={"mode": "machines"}, source="aws", actor=operator)
    job = submit(
        developer,
        compute_config={"worker_nodes": [{"name": "main", "instance_type": "m5.large", "market_type": "SPOT"}]},
    )
    admit_waiting()
    show(job, "pending", reason="Unschedulable")
    attempt, browser = job.attempts.get(), browser_of(developer)
    assert "more instance types" not in browser.get(job.get_absolute_url()).text
    attempt.events.create(subject=attempt.pods.get().name, reason="FailedScheduling", message=NO_OFFERING)
    show(job, "pending", reason="Unschedulable")
    assert "Resubmit for more instance types" in browser.get(job.get_absolute_url()).text

    first, second = (browser.post(f"/jobs/{job.pk}/widen/").url for _ in range(2))
    wider = Job.objects.exclude(pk=job.pk).get()
    where = wider.spec.groups[0].placement
    assert first == second == wider.get_absolute_url() and job.attempts.get().outcome == "cancelled"
    assert (where.instance_types[0], len(where.instance_types) > 1, where.market) == ("m5.large", True, "prefer_spot")
