"""Keeping a Ray job's extra workers in step with its work. Each look starts anew from Ray's report and the records."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property, partial

from django.utils import timezone

from jobs import send_task
from jobs.backends.base import BackendError, Observation
from jobs.broadcast_topics import job_topic
from jobs.diagnosis import failure_causes, ray_growth, startup
from jobs.diagnosis.finding import Finding
from jobs.kinds import ray, ray_demand
from jobs.kinds.base import keyed_groups, pod_label
from jobs.kinds.ray_demand import RayReport
from jobs.kinds.rendering import extra_worker_name
from jobs.lifecycle import finished_pods, ray_reports, transitions, worker_claims
from jobs.lifecycle.pod_sync import record_changes
from jobs.models import Attempt, Autoscaling, ExtraWorker
from jobs.models.autoscaling import WorkerCounts
from jobs.spec import ray_nodes
from portal.core.broadcasts import broadcast
from quotas.accounting import ledger
from quotas.engine_input.snapshots import EmptySnapshot
from quotas.models import Claim

MOST_WAITING = 50  # requests of one job. It makes the next as those are admitted.
MOST_HISTORY = 400
SILENCE = timedelta(seconds=60)  # of a head, before the job's page says so
FIRST_PAUSE, LONGEST_PAUSE = timedelta(seconds=10), timedelta(minutes=5)  # after a failure; it doubles with each

State = Claim.State
Additions = list[tuple[str, ...]]  # as of a `Plan`
Request = tuple[tuple[str, ...], bool]  # the groups of workers that come together, and whether it is the job's first


def look(attempt: Attempt) -> None:
    try:
        report, error = ray_reports.take(attempt), ""
    except BackendError as trouble:
        report, error = None, str(trouble)
    with transitions.locked(pk=attempt.pk) as current:
        if current.state != Attempt.State.RUNNING:
            return
        record, _ = Autoscaling.objects.get_or_create(attempt=current)
        shown = record.obstacles, record.is_stalled
        idle = _Look(current, record, report).act() if report else _without_report(current, record, error)
    if (record.obstacles, record.is_stalled) != shown:
        record_changes(attempt.pk, Observation([], timezone.now()))  # the job's reason may quote them
        broadcast(job_topic(attempt.job_id))
    if idle:
        with contextlib.suppress(BackendError):
            ray_reports.drain_idle(attempt, idle)


def _without_report(attempt: Attempt, record: Autoscaling, error: str) -> list[str]:
    """It keeps its size. One that never reported gets the worker that it was admitted with, so that it can run."""
    if timezone.now() - record.seen_at > SILENCE:
        record.obstacles = [ray_growth.no_report(error)]
        record.save(update_fields=["obstacles"])
        for worker in attempt.extra_workers.open().filter(index=None, claim__state=State.RESERVED):
            worker_claims.launch_soon(attempt, worker)
    return []


class _Look:
    def __init__(self, attempt: Attempt, record: Autoscaling, report: RayReport) -> None:
        self.attempt, self.record, self.now = attempt, record, timezone.now()
        self.spec, self.groups = attempt.spec, keyed_groups(attempt.spec)
        self.nodes = {node.pod: node for node in report.nodes if node.pod}
        self.pods = [pod.status(attempt.name) for pod in attempt.pods.all()]
        workers = list(attempt.extra_workers.open())
        self.waiting = [each for each in workers if each.claim.state == State.WAITING]
        admitted = [each for each in workers if each.claim.state in (State.RESERVED, State.HELD)]
        self.extra = [each for each in admitted if each.label]
        self.kept = next((each for each in admitted if not each.label), None)
        gone = {pod.label for pod in finished_pods.for_good(attempt, self.pods)}
        minimum = (
            (pod_label(key, index), key)
            for key, group in self.groups.items()
            for index in range(group.count if group.role == "worker" else 0)
        )
        self.granted = {label: key for label, key in minimum if label not in gone}
        self.granted |= {each.label: each.group for each in self.extra}
        leaving = [each.group for each in workers if each.claim.state == State.RELEASING]
        self.plan_without = partial(ray_demand.plan, self.spec, report, self.granted, leaving)
        self.plan = self.plan_without(())
        self.has_nowhere_to_run = not (self.granted or ray_nodes.runs_tasks(self.spec.groups[0], self.spec.groups))

    def act(self) -> list[str]:
        """Returns the workers to drain."""
        choices, hindrances = self._choices()
        counts = self._counts()
        self._request([self._use_kept_room(choices[0] if choices else []), *choices[1:]])
        idle = [each.label for each in self.extra if self._is_to_be_drained(each)]
        self._put_on_record(counts, [*self._obstacles(choices), *hindrances])
        return idle

    @cached_property
    def _empty_snapshot(self) -> EmptySnapshot:
        return EmptySnapshot()

    def _choices(self) -> tuple[list[Additions], list[Finding]]:
        """The best workers to ask for, and then the next best for as long as those wait, fail or can never fit.

        All wait side by side. Once some are admitted, the next look drops the requests that the work no longer needs.
        """
        # One that is bound to the cluster is reclaiming its room, and will start.
        waiting = {each.group for each in self.waiting if each.reason and not each.claim.cluster_id}
        choices, failing, never = list[Additions](), dict[str, Finding](), dict[tuple[str, ...], str]()
        plan, passed_over = self.plan, set[str]()
        while True:
            groups = {key for keys in plan.additions for key in keys}
            failing |= self._failing_groups(groups)
            for keys in set(plan.additions):
                if why := worker_claims.why_never(self.attempt, keys, self._empty_snapshot):
                    never[keys] = why
            if possible := [keys for keys in plan.additions if keys not in never and failing.keys().isdisjoint(keys)]:
                choices.append(possible)
            if not (blocked := groups & waiting.union(failing, *never)):
                break
            passed_over |= blocked
            plan = self.plan_without(passed_over)
        return choices, [*self._without_substitute(never), *failing.values()]

    def _without_substitute(self, never: Mapping[tuple[str, ...], str]) -> Iterator[Finding]:
        """Of the workers that can never fit, those whose work no other group takes."""
        missed = self.plan_without(set().union(*never)).at_maximum if never else set()
        for keys in sorted(each for each in never if missed.intersection(each)):
            yield ray_growth.never([self.groups[key] for key in keys], never[keys])

    def _failing_groups(self, keys: set[str]) -> Iterator[tuple[str, Finding]]:
        for key in sorted(keys):
            failures = ray.failures_in_a_row([pod for pod in self.pods if pod.group == key])
            pause = min(FIRST_PAUSE * 2 ** min(len(failures) - 1, 10), LONGEST_PAUSE)
            if failures and self.now < (failures[-1].finished_at or self.now) + pause:
                cause = failure_causes.failure(self.spec, failures[-1], local=self.attempt.is_local)
                yield key, ray_growth.keeps_failing(self.groups[key], cause)

    def _use_kept_room(self, additions: Additions) -> Additions:
        """The room for the job's first worker is kept for as long as an idle worker would be."""
        if not (kept := self.kept):
            return additions
        for position, keys in enumerate(additions):
            if kept.group in keys:
                worker_claims.launch_soon(self.attempt, kept)
                self.has_nowhere_to_run, rest = False, list(keys)
                rest.remove(kept.group)
                return [*additions[:position], *[tuple(rest)] * bool(rest), *additions[position + 1 :]]
        if additions or (self.record.history and self._has_timed_out(self.record.history[0].at)):
            worker_claims.stop(self.attempt, kept)
        return additions

    def _request(self, choices: Sequence[Additions]) -> None:
        """Those that already wait keep their place."""
        wanted = Counter[Request]()
        for additions in choices:
            wanted |= Counter(
                (keys, self.has_nowhere_to_run and position == 0 and len(keys) == 1)
                for position, keys in enumerate(additions[:MOST_WAITING])
            )
        together, unwanted = defaultdict(list), list[ExtraWorker]()
        for worker in self.waiting:
            together[worker.claim.gang or worker.pk].append(worker)
        for workers in together.values():
            is_first = workers[0].claim.purpose == Claim.Purpose.FIRST_WORKER
            request = tuple(sorted(each.group for each in workers)), is_first
            wanted[request] -= 1
            unwanted += workers if wanted[request] < 0 else []
        if unwanted:
            worker_claims.discard(unwanted)
            self.waiting = [each for each in self.waiting if each not in unwanted]
        for keys, is_first in wanted.elements():
            worker_claims.request(self.attempt, keys, is_first=is_first)
        if +wanted:
            send_task.admission()

    def _is_to_be_drained(self, worker: ExtraWorker) -> bool:
        """One that has not joined Ray cannot be drained, and is stopped instead."""
        node, is_needed = self.nodes.get(worker.label), worker.label in self.plan.needed
        ledger.set_idle(worker.claim, is_idle=node is None or (node.status == "IDLE" and not is_needed))
        if node:
            return node.status == "IDLE" and node.idle_s >= self.spec.idle_timeout_s and not is_needed
        if (self.now - (worker.claim.admitted_at or self.now)).total_seconds() > self.spec.start_timeout_s:
            self._give_up_on(worker)
        elif is_needed:
            ExtraWorker.objects.filter(pk=worker.pk).update(needed_at=self.now)
        elif self._has_timed_out(worker.needed_at) and not self._is_starting_ray(worker):
            worker_claims.stop(self.attempt, worker)
        return False

    def _is_starting_ray(self, worker: ExtraWorker) -> bool:
        """Or it has just been drained. Either way Ray or the pod soon has more to say."""
        return any(pod.label == worker.label and pod.started_at for pod in self.pods)

    def _give_up_on(self, worker: ExtraWorker) -> None:
        has_other = self.nodes or ray_nodes.runs_tasks(self.spec.groups[0], self.spec.groups)
        if has_other or self._is_starting_ray(worker) or worker.label not in self.plan.needed:
            worker_claims.stop(self.attempt, worker)
        else:
            cause = startup.start_timed_out(
                self.spec.start_timeout_s, self._refusal() or startup.delay(self.spec, self.pods)
            )
            transitions.stop(self.attempt, Attempt.Outcome.FAILED, cause)

    def _has_timed_out(self, since: datetime) -> bool:
        return (self.now - since).total_seconds() >= self.spec.idle_timeout_s

    def _obstacles(self, choices: Sequence[Additions]) -> Iterator[Finding]:
        if self.plan.unmet:
            yield ray_growth.no_group(self.plan.unmet)
        if reason := next((each.reason for each in self.waiting if each.reason), ""):
            yield ray_growth.waits(reason, sum(map(len, choices[0])))
        if refusal := self._refusal():
            yield refusal
        yield from (ray_growth.at_maximum(self.groups[key]) for key in sorted(self.plan.at_maximum))

    def _refusal(self) -> Finding | None:
        """Of a worker's Job, or of that Job's pod, as by a ResourceQuota."""
        with_pods = {pod.label for pod in self.pods}
        for worker in [each for each in self.extra if each.label not in with_pods][:1]:
            name = extra_worker_name(self.attempt.name, worker.group, worker.index or 0)
            event = self.attempt.events.filter(subject=name, reason="FailedCreate").last()
            if said := event.message if event else worker.reason if worker.claim.state == State.RESERVED else "":
                return ray_growth.refused(worker.label, said)
        return None

    def _counts(self) -> WorkerCounts:
        busy = {label for label in self.granted if label in self.nodes and self.nodes[label].status == "RUNNING"}
        unneeded = {each.label for each in self.extra} - busy - self.plan.needed
        wanted = len(self.granted) - len(unneeded) + sum(map(len, self.plan.additions))
        return WorkerCounts(self.now, wanted, len(self.granted), len(busy))

    def _put_on_record(self, counts: WorkerCounts, obstacles: list[Finding]) -> None:
        record, fields = self.record, ["obstacles", "is_stalled", "seen_at"]
        record.obstacles, record.seen_at = obstacles, self.now
        record.is_stalled = bool(obstacles) and (bool(self.plan.unmet) or not counts.busy)
        if not record.history or record.history[-1][1:] != counts[1:]:
            record.history = _shortened([*record.history, counts])
            fields.append("history")
            broadcast(job_topic(self.attempt.job_id))
        record.save(update_fields=fields)


def _shortened(history: list[WorkerCounts]) -> list[WorkerCounts]:
    """Where there are too many, the briefest changes are merged into the one before, which keeps their peaks."""
    if len(history) <= MOST_HISTORY:
        return history
    position = min(range(1, len(history) - 1), key=lambda each: history[each + 1].at - history[each - 1].at)
    first, second = history[position - 1 : position + 1]
    return [
        *history[: position - 1],
        WorkerCounts(first.at, *map(max, first[1:], second[1:])),
        *history[position + 1 :],
    ]
