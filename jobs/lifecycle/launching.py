"""Creating an admitted attempt's objects on its cluster."""

from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from jobs.backends.base import BackendError, Denied, NoNamespace, Refused, Throttled, Unavailable, Unreachable
from jobs.clusters import namespaces
from jobs.clusters.connections import connect, identity_of, record_health
from jobs.diagnosis import queueing, startup
from jobs.diagnosis.api_refusals import read as read_refusal
from jobs.diagnosis.finding import Finding
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.lifecycle import refusals, reroute, transitions
from jobs.lifecycle.pod_sync import sync_attempt
from jobs.models import Attempt
from jobs.secrets import delivery
from jobs.spec import profile_limits
from quotas.models import Cluster

POLICY_AGE = timedelta(seconds=5)  # at most, of what a launch knows of its namespace


def create_objects(attempt: Attempt, installation: str = "") -> bool:
    """Whether its objects were created. The caller puts that on record."""
    assert attempt.cluster
    if not ((owner := attempt.job.owner).is_active or owner.is_service or attempt.job.is_build):
        # Disabling an account cancels its jobs, but one may have been submitted in the same instant.
        with transitions.locked(pk=attempt.pk) as current:
            transitions.stop(current, Attempt.Outcome.FAILED, startup.owner_disabled())
        return False
    had_objects, record = attempt.may_have_objects, Attempt.objects.filter(pk=attempt.pk)
    try:
        if attempt.is_local and not settings.LOCAL_RUNNER:
            raise Refused("The local runner is turned off.")
        backend, launch_spec = connect(attempt, installation)
        for _, message in profile_limits.errors(launch_spec.spec, launch_spec.profile, local=attempt.is_local):
            raise Refused(f"Its queue's pod profile has changed. {message}")
        if attempt.cluster.impersonates and not attempt.job.is_build:
            launch_spec = replace(launch_spec, acts_as=identity_of(attempt.job.owner, attempt.cluster))
        if not (attempt.is_local or had_objects or _meets_its_namespace(attempt, launch_spec)):
            return False
        launch_spec = replace(launch_spec, secret_values=delivery.values_for(attempt))
        record.update(may_have_objects=True, pod_rules=attempt.pod_rules)
        attempt.may_have_objects, launch_spec = True, replace(launch_spec, rules=attempt.pod_rules)
        backend.launch(launch_spec)
    except delivery.SecretUnavailable as error:
        with transitions.locked(pk=attempt.pk) as current:
            transitions.stop(current, Attempt.Outcome.FAILED, error.finding)
        return False
    except BackendError as error:
        error.args = (delivery.masked(str(error), attempt),)  # an admission webhook may quote the Secret
        if isinstance(error, Unavailable) and error.had_no_effect and not had_objects:
            record.update(may_have_objects=False)
        _not_launched(attempt, error)
        return False
    if attempt.is_local:
        # Processes leave no trace when the portal dies, so they are on record before the launch is.
        sync_attempt(attempt, backend)
    attempt.launched_at = timezone.now()
    attempt.manifests = [] if attempt.is_local else rendering.for_display(rendering.render(launch_spec))
    return True


def _meets_its_namespace(attempt: Attempt, launch_spec: LaunchSpec) -> bool:
    """Settle its pods' rules. A manifest that was counted by an outdated LimitRange has to queue again."""
    assert attempt.cluster
    policy = namespaces.current_policy(
        attempt.cluster, attempt.namespace, timedelta() if launch_spec.spec.manifest else POLICY_AGE
    )
    attempt.pod_rules = namespaces.rules_for(policy, launch_spec.spec, launch_spec.profile)
    if attempt.is_with_kueue or policy.with_defaults(launch_spec.spec).demand == launch_spec.spec.demand:
        return True
    with transitions.locked(pk=attempt.pk) as current:
        transitions.stop(current, Attempt.Outcome.MOVED, queueing.resized(attempt.namespace))
    return False


def _not_launched(attempt: Attempt, error: BackendError) -> None:
    assert attempt.cluster
    refusal = read_refusal(str(error), attempt.namespace)
    if isinstance(error, NoNamespace):
        refusal = startup.no_namespace(attempt.cluster.name, attempt.namespace)
    if refusal or not isinstance(error, Unavailable):
        with transitions.locked(pk=attempt.pk) as current:
            refusals.stop_for(current, refusal or startup.refused(str(error)))
    elif not isinstance(error, Throttled):  # the next poll tries again
        if isinstance(error, Unreachable):
            record_health(attempt.cluster, error, stops_all=True)
        _wait_or_move(attempt.pk, error)


def _wait_or_move(attempt_id: int, error: Unavailable) -> None:
    """It could not be launched. It leaves only when it surely has nothing there, so that nothing runs twice."""
    with transitions.locked(pk=attempt_id) as attempt:
        assert attempt.cluster
        has_another = Cluster.objects.open().filter(name__in=reroute.other_clusters(attempt), trouble="").exists()
        if attempt.cluster.trouble and has_another and not attempt.may_have_objects and not attempt.stopping_at:
            transitions.stop(
                attempt, Attempt.Outcome.MOVED, queueing.left_cluster(attempt.cluster.name, "is not working")
            )
        elif not attempt.stopping_at:
            finding = trouble_finding(attempt, error)
            transitions.explain(attempt.job, finding.message, finding)


def trouble_finding(attempt: Attempt, error: Unavailable) -> Finding:
    return queueing.cluster_trouble(str(attempt.cluster), str(error), is_denied=isinstance(error, Denied))
