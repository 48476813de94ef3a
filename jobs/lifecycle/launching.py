"""Creating the objects of admitted attempts on their cluster."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache
from itertools import groupby, takewhile
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from jobs.backends.base import Backend, BackendError, Denied, NoNamespace, Refused, Throttled, Unavailable, Unreachable
from jobs.clusters import namespaces
from jobs.clusters.connections import connect, identity_of, record_health
from jobs.diagnosis import queueing, startup
from jobs.diagnosis.api_refusals import read as read_refusal
from jobs.diagnosis.finding import Finding
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.lifecycle import refusals, reroute, transitions
from jobs.lifecycle.error_isolation import isolated
from jobs.lifecycle.pod_sync import sync_attempt
from jobs.models import Attempt
from jobs.secrets import delivery
from jobs.sizing.namespace_policy import NamespacePolicy
from jobs.spec import profile_limits
from portal.core.models import Installation
from quotas.models import Cluster

POLICY_AGE = timedelta(seconds=5)  # at most, of what a launch knows of its namespace
PATIENCE = timedelta(seconds=4)  # after that, a slow or failing cluster's other attempts are left to the poll

Policies = Callable[[Cluster, str, timedelta], NamespacePolicy]


class _Launch(NamedTuple):
    attempt: Attempt
    backend: Backend
    spec: LaunchSpec


def launch_all(attempts: Iterable[Attempt]) -> None:
    """The caller holds their leases. Each step is put on record for all of them at once."""
    deadline, installation = timezone.now() + PATIENCE, Installation.current().uid
    launches, policies = list[_Launch](), cache(namespaces.current_policy)
    for attempt in takewhile(lambda _: timezone.now() < deadline, attempts):
        with isolated(attempt.job_id), _handling_refusals(attempt):
            if launch := _prepare(attempt, installation, policies):
                launches.append(launch)
    _note_intent([each.attempt for each in launches])
    launched, deadline = list[Attempt](), timezone.now() + PATIENCE
    try:
        for launch in takewhile(lambda _: timezone.now() < deadline, launches):
            with isolated(launch.attempt.job_id), _handling_refusals(launch.attempt):
                _create_objects(launch)
                launched.append(launch.attempt)
    finally:
        transitions.mark_launched(launched)
        _take_back_intent([each.attempt for each in launches])


def _prepare(attempt: Attempt, installation: str, policies: Policies) -> _Launch | None:
    assert attempt.cluster
    if not ((owner := attempt.job.owner).is_active or owner.is_service or attempt.job.is_build):
        # Disabling an account cancels its jobs, but one may have been submitted in the same instant.
        with transitions.locked(pk=attempt.pk) as current:
            transitions.stop(current, Attempt.Outcome.FAILED, startup.owner_disabled())
        return None
    if attempt.is_local and not settings.LOCAL_RUNNER:
        raise Refused("The local runner is turned off.")
    backend, launch_spec = connect(attempt, installation)
    for _, message in profile_limits.errors(launch_spec.spec, launch_spec.profile, local=attempt.is_local):
        raise Refused(f"Its queue's pod profile has changed. {message}")
    if attempt.cluster.impersonates and not attempt.job.is_build:
        launch_spec = replace(launch_spec, acts_as=identity_of(attempt.job.owner, attempt.cluster))
    if not (attempt.is_local or attempt.may_have_objects or _meets_its_namespace(attempt, launch_spec, policies)):
        return None
    launch_spec = replace(launch_spec, secret_values=delivery.values_for(attempt), rules=attempt.pod_rules)
    return _Launch(attempt, backend, launch_spec)


def _meets_its_namespace(attempt: Attempt, launch_spec: LaunchSpec, policies: Policies) -> bool:
    """Settle its pods' rules. A manifest that was counted by an outdated LimitRange has to queue again."""
    assert attempt.cluster
    policy = policies(attempt.cluster, attempt.namespace, timedelta() if launch_spec.spec.manifest else POLICY_AGE)
    attempt.pod_rules = namespaces.rules_for(policy, launch_spec.spec, launch_spec.profile)
    if attempt.is_with_kueue or policy.with_defaults(launch_spec.spec).demand == launch_spec.spec.demand:
        return True
    with transitions.locked(pk=attempt.pk) as current:
        transitions.stop(current, Attempt.Outcome.MOVED, queueing.resized(attempt.namespace))
    return False


def _note_intent(attempts: Sequence[Attempt]) -> None:
    """Before the first request, since a crash would leave no word of which ones had been sent."""
    for rules, alike in groupby(attempts, lambda each: each.pod_rules):
        Attempt.objects.filter(pk__in=[each.pk for each in alike]).update(may_have_objects=True, pod_rules=rules)


def _take_back_intent(attempts: Sequence[Attempt]) -> None:
    """Of those for which no request has had an effect, so that they can still go to another cluster."""
    if untouched := [each.pk for each in attempts if not each.may_have_objects]:
        Attempt.objects.filter(pk__in=untouched).update(may_have_objects=False)


def _create_objects(launch: _Launch) -> None:
    attempt = launch.attempt
    had_objects, attempt.may_have_objects = attempt.may_have_objects, True
    try:
        manifests = launch.backend.launch(launch.spec)
    except Unavailable as error:
        attempt.may_have_objects = had_objects or not error.had_no_effect
        _take_back_intent([attempt])
        raise
    if attempt.is_local:
        # Processes leave no trace when the portal dies, so they are on record before the launch is.
        sync_attempt(attempt, launch.backend)
    attempt.launched_at, attempt.manifests = timezone.now(), rendering.for_display(manifests)


@contextlib.contextmanager
def _handling_refusals(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except delivery.SecretUnavailable as error:
        with transitions.locked(pk=attempt.pk) as current:
            transitions.stop(current, Attempt.Outcome.FAILED, error.finding)
    except BackendError as error:
        error.args = (delivery.masked(str(error), attempt),)  # an admission webhook may quote the Secret
        _not_launched(attempt, error)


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
