from jobs.lifecycle import reconcile
from portal.core.models import User
from tests.helpers import admit, submit


def test_a_job_that_slipped_past_the_disabling_is_not_started(cluster, developer):
    job = admit(submit(developer))
    User.objects.filter(pk=developer.pk).update(is_active=False)
    attempt = job.attempts.get()
    reconcile.launch([attempt.pk])
    attempt.refresh_from_db()
    assert (attempt.outcome, attempt.cause.message) == ("failed", "Its owner's account is disabled.")
    assert not attempt.may_have_objects
