import dataclasses
from functools import cached_property
from typing import Any

from django.urls import reverse
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from jobdeck.text import secret_rules
from jobs.diagnosis.consumption import ResourceUse
from jobs.forecasts.verdict import VerdictKind
from jobs.kinds.ray_status import RayStatus
from jobs.models import Attempt, Event, Job, JobSet, Pod
from jobs.schedules import runs
from jobs.spec.after import CONDITIONS
from jobs.spec.submission import Inputs
from jobs.submit.request import SubmitRequest, from_template
from jobs.waste import smaller_size
from portal.core.models import User
from portal.core.web.api import StrictSerializer
from portal.text.pairs import write_pairs
from quotas.api.fields import MoneyField, ResourcesField
from quotas.engine.resources import CPU


class ValueField(serializers.CharField):
    """Text, or the JSON that naturally stands for a boolean, a list or a key-value list."""

    def to_internal_value(self, data: Any) -> str:
        if isinstance(data, dict):
            if any("\n" in f"{key}{value}" for key, value in data.items()):
                raise serializers.ValidationError("A key-value list cannot hold line breaks.")
            return write_pairs(data)
        if isinstance(data, list):
            return ", ".join(map(str, data))
        return str(data).lower() if isinstance(data, bool) else super().to_internal_value(data)


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {}}]})
class AxisField(serializers.ListField):
    """A list, or text such as `a, b` or `1..10`."""

    child = ValueField(allow_blank=True, trim_whitespace=False)

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(data) if isinstance(data, list) else self.child.run_validation(data)


@extend_schema_field(float)
class PriorityField(serializers.ReadOnlyField):
    """Whole, unless an Armada file gave a fraction."""


class SecretEnvField(serializers.DictField):
    child = serializers.CharField(allow_blank=True, trim_whitespace=False)

    def to_internal_value(self, data: Any) -> Any:
        """The names come first, since a refusal of a value quotes its name."""
        if isinstance(data, dict):
            secret_rules.check_variables(dict.fromkeys(data, ""), "secret_env")
        variables = super().to_internal_value(data)
        secret_rules.check_variables(variables, "secret_env")
        return variables


class SubmitSerializer(StrictSerializer):
    text = serializers.CharField(
        required=False,
        trim_whitespace=False,
        help_text="A job file, manifests or an Armada file, as YAML or JSON text.",
    )
    template = serializers.CharField(
        required=False, help_text="A template's `name` or `name:version`, in place of `text`."
    )
    values = serializers.DictField(
        child=ValueField(allow_blank=True, trim_whitespace=False),
        default=dict,
        help_text="The template's parameters, or the file's `${name}` placeholders.",
    )
    name = serializers.CharField(default="", allow_blank=True, help_text="Replaces the name in the file.")
    queue = serializers.CharField(default="", allow_blank=True, help_text="Replaces the queue in the file.")
    workers = serializers.DictField(
        child=serializers.IntegerField(min_value=0), default=dict, help_text="How many workers, by group name."
    )
    upload = serializers.CharField(default="", allow_blank=True, help_text="The id of the working directory's upload.")
    build_upload = serializers.CharField(
        default="", allow_blank=True, help_text="The id of the image's build context. Default: `upload`."
    )
    job_set = serializers.CharField(default="", allow_blank=True, help_text="Replaces the job set in the file.")
    cluster = serializers.CharField(default="", allow_blank=True, help_text="The only cluster that it may run on.")
    priority = serializers.IntegerField(default=None, allow_null=True, help_text="Replaces the priority in the file.")
    sweep = serializers.DictField(child=AxisField(), default=dict, help_text="Several values, by parameter.")
    after = serializers.ListField(
        child=serializers.CharField(),
        default=list,
        help_text="Jobs or sets to wait for, each as `ID`, `ID:ended` or `ID:failed`. A set may go by its name.",
    )
    resume = serializers.CharField(default="", allow_blank=True, help_text="The job whose checkpoint it starts from.")
    secret_env = SecretEnvField(default=dict, help_text="Variables that are secrets of these jobs. Never given back.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("text" in attrs) == ("template" in attrs):
            raise serializers.ValidationError("Give either `text` or `template`.")
        if not all(key.isprintable() for key in [*attrs["values"], *attrs["workers"], *attrs["sweep"]]):
            raise serializers.ValidationError("A name in `values`, `workers` or `sweep` has a control character.")
        return attrs

    def submit_request(self, actor: User) -> SubmitRequest:
        return self.request_of(self.validated_data, actor)

    @staticmethod
    def request_of(given: dict[str, Any], actor: User) -> SubmitRequest:
        inputs = Inputs(**{field.name: given[field.name] for field in dataclasses.fields(Inputs)})
        submit_request = SubmitRequest(
            given.get("text", ""), inputs, given["queue"], given["upload"], build_upload=given["build_upload"]
        )
        submit_request = dataclasses.replace(submit_request, secret_env=given["secret_env"])
        return submit_request if "text" in given else from_template(given["template"], submit_request, actor=actor)


class PreviewRequestSerializer(SubmitSerializer):
    will_upload = serializers.BooleanField(default=False, help_text="Take the uploads that it needs as given.")

    def submit_request(self, actor: User) -> SubmitRequest:
        return dataclasses.replace(super().submit_request(actor), will_upload=self.validated_data["will_upload"])


class JobNameSerializer(serializers.Serializer[Any]):
    id, name = serializers.CharField(), serializers.CharField()


class VerdictSerializer(serializers.Serializer[Any]):
    code = serializers.ChoiceField([kind.value for kind in VerdictKind], source="kind")
    message = serializers.CharField(source="headline")
    reason = serializers.CharField(allow_blank=True)
    cluster = serializers.CharField(allow_blank=True, help_text="Where it starts, unless it waits.")
    count = serializers.IntegerField(help_text="Of the jobs that it evicts, or waits behind.")
    workers = serializers.IntegerField(help_text="The extra Ray workers that it takes back from jobs which run on.")
    jobs = JobNameSerializer(many=True, help_text="The first few of those that you may see.")
    starting = serializers.IntegerField(help_text="How many of the request's jobs start now; of a sweep's, up to 200.")
    is_estimate = serializers.BooleanField(help_text="Kueue decides.")


class SuggestionSerializer(serializers.Serializer[Any]):
    """What to change in the request. When all three are empty, the file has to be changed by hand."""

    message = serializers.CharField()
    values = serializers.DictField(child=serializers.CharField())
    workers = serializers.DictField(child=serializers.IntegerField())
    text = serializers.CharField(allow_blank=True)


class StartTimeSerializer(serializers.Serializer[Any]):
    earliest = serializers.DateTimeField(allow_null=True)
    latest = serializers.DateTimeField(allow_null=True)
    message = serializers.CharField()
    is_estimate = serializers.BooleanField(help_text="Kueue decides.")


class AppliedDefaultsSerializer(serializers.Serializer[Any]):
    image = serializers.CharField(allow_blank=True)
    env = serializers.DictField(child=serializers.CharField())
    compute_config = serializers.CharField(allow_blank=True, help_text="As `name:version`.")
    in_words = serializers.ListField(child=serializers.CharField())


class PreviewSerializer(serializers.Serializer[Any]):
    verdict = VerdictSerializer(help_text="Of the first job, or of one that could never run.")
    suggestion = SuggestionSerializer(allow_null=True, help_text="The smallest change that would start it now.")
    count = serializers.IntegerField()
    demand = ResourcesField(help_text="Of all the jobs together.")
    price = serializers.FloatField(allow_null=True, help_text="Of an hour of each, together; null when unknown.")
    currency = serializers.CharField(source="quote.currency")
    is_estimate = serializers.BooleanField(help_text="Demand and price are from a sample of a large sweep.")
    is_elastic = serializers.BooleanField(help_text="Demand and price are those of the largest size, and may be less.")
    defaults = AppliedDefaultsSerializer(help_text="What the first job gets from its team's defaults.")
    warnings = serializers.ListField(child=serializers.CharField())


@extend_schema_field(str)
class PageField(serializers.Field[str, str, str, Any]):
    """The address of an object's page. The route is looked up once, since a sweep's answer has thousands."""

    def __init__(self, route: str, help_text: str) -> None:
        super().__init__(source="pk", read_only=True, help_text=help_text)
        self._route = route

    @cached_property
    def _around_the_id(self) -> list[str]:
        return str(self.context["request"].build_absolute_uri(reverse(self._route, args=["ID"]))).rsplit("ID", 1)

    def to_representation(self, key: str) -> str:
        return key.join(self._around_the_id)


class SetNameSerializer(serializers.ModelSerializer[JobSet]):
    url = PageField("job-set", "The set's page.")

    class Meta:
        model = JobSet
        fields = ["id", "name", "url"]
        read_only_fields = fields


class FindingSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()
    fix = serializers.CharField(allow_blank=True)
    evidence = serializers.CharField(allow_blank=True, help_text="In the words of the cluster, or of the job's log.")


class JobSerializer(serializers.ModelSerializer[Job]):
    queue = serializers.CharField(source="queue.name")
    owner = serializers.CharField(source="owner.username")
    findings = FindingSerializer(many=True)
    warnings = serializers.ListField(child=serializers.CharField())
    demand = ResourcesField()
    priority = PriorityField(source="shown_priority")
    job_set = SetNameSerializer(allow_null=True)
    build = serializers.CharField(source="build_id", allow_null=True, help_text="The job that builds its image.")
    retry_of = serializers.CharField(source="retry_of_id", allow_null=True, help_text="Whose place in its set it took.")
    is_skipped = serializers.BooleanField(help_text="It was cancelled because it was not needed, which is no failure.")
    url = PageField("job", "The job's page.")

    class Meta:
        model = Job
        fields = [
            *("id", "name", "kind", "queue", "owner", "priority", "demand", "state", "reason", "findings", "warnings"),
            *("job_set", "client_id", "build", "attempt_count", "created_at", "started_at", "ended_at", "url"),
            *("step", "is_skipped", "retry_of"),
        ]
        read_only_fields = fields


class SubmittedJobSerializer(JobSerializer):
    was_known = serializers.BooleanField(help_text="Its clientId had been submitted before, so it is not new.")

    class Meta(JobSerializer.Meta):
        fields = [*JobSerializer.Meta.fields, "was_known"]


class SubmittedSerializer(serializers.Serializer[Any]):
    jobs = SubmittedJobSerializer(many=True)


class PodSerializer(serializers.ModelSerializer[Pod]):
    label = serializers.CharField()  # type: ignore[assignment]
    containers = serializers.SerializerMethodField(
        help_text="Those with a log, where there are several; the main one first."
    )

    class Meta:
        model = Pod
        fields = ["label", *Pod.STATUS_FIELDS]
        read_only_fields = fields

    def get_containers(self, pod: Pod) -> list[str]:
        return [name for name, _ in pod.containers]


class GroupSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    role = serializers.CharField()
    count = serializers.IntegerField()
    pod = ResourcesField(source="pod_demand")
    accelerator = serializers.CharField(source="pod.accelerator", allow_blank=True)
    instance_types = serializers.ListField(source="placement.instance_types", child=serializers.CharField())


class ConditionSerializer(serializers.Serializer[Any]):
    type, reason, message = (serializers.CharField(allow_blank=True) for _ in range(3))
    status = serializers.BooleanField()
    at = serializers.DateTimeField()


class WorkloadSerializer(serializers.Serializer[Any]):
    name, local_queue, cluster_queue = (serializers.CharField(allow_blank=True) for _ in range(3))
    flavors = serializers.ListField(child=serializers.CharField())
    priority, evictions = serializers.IntegerField(), serializers.IntegerField()
    is_active = serializers.BooleanField()
    conditions = ConditionSerializer(many=True)


class WorkerCountsSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    wanted, granted, busy = (serializers.IntegerField() for _ in range(3))


class AutoscalingSerializer(serializers.Serializer[Any]):
    history = WorkerCountsSerializer(many=True, help_text="One entry for each change. The last holds now.")
    obstacles = FindingSerializer(many=True, help_text="Why it does not grow.")


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    cluster = serializers.CharField(source="cluster.name", allow_null=True)
    cause = FindingSerializer(allow_null=True)
    pods = PodSerializer(many=True)
    workload = WorkloadSerializer(allow_null=True, help_text="Where Kueue admits it.")
    controller_state = serializers.CharField(source="progress.state", allow_blank=True)
    ray = serializers.SerializerMethodField()
    autoscaling = AutoscalingSerializer(allow_null=True, help_text="Of a Ray job that autoscales, once Ray is up.")
    pool = serializers.CharField(source="admission.pool", read_only=True)
    use = serializers.SerializerMethodField(help_text="Of one pod, by group and resource: latest, mean and peak.")
    smaller_sizes = serializers.SerializerMethodField(help_text="Once it has succeeded.")
    groups = GroupSerializer(source="spec.groups", many=True, help_text="Once admitted, at the size that was chosen.")

    class Meta:
        model = Attempt
        fields = [
            *("number", "state", "outcome", "cause", "cluster", "namespace", "groups", "pods", "ray"),
            *("workload", "pool", "controller", "controller_state", "use", "smaller_sizes", "autoscaling"),
            *("queued_at", "admitted_at", "started_at", "running_at", "stopping_at", "ended_at", "cleared_at"),
        ]
        read_only_fields = fields

    def get_use(self, attempt: Attempt) -> dict[str, dict[str, dict[str, float]]]:
        def in_units(resource: str, use: ResourceUse) -> dict[str, float]:
            return {part: getattr(use, part) / (1000 if resource == CPU else 1) for part in ("latest", "mean", "peak")}

        return {key: {name: in_units(name, use) for name, use in own.items()} for key, own in attempt.uses.items()}

    def get_smaller_sizes(self, attempt: Attempt) -> list[str]:
        return size.advice if (size := smaller_size.of_success(attempt)) else []

    def get_ray(self, attempt: Attempt) -> RayStatus | None:
        return attempt.ray.status if attempt.ray else None


class JobCostSerializer(serializers.Serializer[Any]):
    amount = MoneyField()
    lost = MoneyField(help_text="The part that went to attempts which were evicted.")
    currency = serializers.CharField()
    unpriced_s = serializers.FloatField(help_text="For how long it ran at no known price.")
    is_priced = serializers.BooleanField(help_text="For some of the time, at least.")


class AfterSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(help_text="That of a step of its pipeline, or the id of a job or a set.")
    condition = serializers.ChoiceField(CONDITIONS)


class JobSecretSerializer(serializers.Serializer[Any]):
    variable = serializers.CharField()
    kind = serializers.CharField(help_text="`personal`, `team`, `env-file` or `pod-profile`.")
    name = serializers.CharField(allow_blank=True)
    holder = serializers.CharField(allow_blank=True, help_text="The person or the team whose secret it is.")
    hides = serializers.CharField(allow_blank=True, help_text="The next secret of that name.")


class JobDetailSerializer(JobSerializer):
    secrets = serializers.SerializerMethodField(help_text="Where each secret variable comes from.")
    after = AfterSerializer(source="spec.after", many=True, help_text="What it waits for, or has waited for.")
    resumes = serializers.CharField(
        source="spec.resume.job", allow_null=True, help_text="The job whose checkpoint it started from."
    )
    cost = JobCostSerializer(allow_null=True, help_text="So far; null until it is admitted.")
    attempts = AttemptSerializer(many=True)
    text = serializers.CharField()
    image = serializers.CharField(source="spec.image", allow_blank=True)
    defaults = AppliedDefaultsSerializer(source="spec.defaults", help_text="What it got from its team's defaults.")
    values = serializers.DictField(child=serializers.CharField())
    position = serializers.IntegerField(
        source="queue_position", allow_null=True, help_text="In its queue, from 1, while it waits."
    )
    schedule = serializers.SerializerMethodField(help_text="The id of the schedule that made it.")

    class Meta(JobSerializer.Meta):
        fields = [
            *JobSerializer.Meta.fields,
            "text",
            "image",
            "resumes",
            "defaults",
            "template",
            "template_version",
            "values",
            "upload",
            "attempts",
            "position",
            "cost",
            "after",
            "schedule",
            "secrets",
        ]
        read_only_fields = fields

    @extend_schema_field(JobSecretSerializer(many=True))
    def get_secrets(self, job: Job) -> list[dict[str, str]]:
        sources = {name: each.model_dump(exclude={"department_id"}) for name, each in job.spec.stored_secrets.items()}
        for variable, name in job.spec.secrets.items():
            sources[variable] = {"kind": "pod-profile", "name": name, "holder": "", "hides": ""}
        return [{"variable": variable, **source} for variable, source in sources.items()]

    def get_schedule(self, job: Job) -> str | None:
        return run.schedule_id if (run := runs.of_job(job)) else None


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = ["at", "subject", "reason", "message", "is_warning", "count"]
        read_only_fields = fields


class AttemptQuery(serializers.Serializer[Any]):
    attempt = serializers.IntegerField(required=False, min_value=1, max_value=10**6, help_text="Default: the latest.")


class PodQuery(AttemptQuery):
    pod = serializers.CharField(
        default="", allow_blank=True, help_text="A pod's label or name, then any /CONTAINER. Default: all, merged."
    )


class LogQuery(PodQuery):
    after = serializers.IntegerField(default=0, min_value=0, max_value=10**15, help_text="The last line you have.")
    limit = serializers.IntegerField(default=2000, min_value=1, max_value=10_000)
    tail = serializers.IntegerField(required=False, min_value=1, help_text="Skip all but this many last lines.")


class SearchQuery(PodQuery):
    text = serializers.CharField(max_length=500, trim_whitespace=False)
    after = serializers.IntegerField(default=0, min_value=0, max_value=10**15, help_text="Only later lines.")
    before = serializers.IntegerField(required=False, min_value=1, max_value=10**15, help_text="Only earlier lines.")


class DownloadQuery(PodQuery):
    raw = serializers.BooleanField(default=False, help_text="Leave out the time and pod prefixes, and keep colours.")


class LineSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField()
    time = serializers.DateTimeField()
    pod = serializers.CharField()
    text = serializers.CharField()
    is_note = serializers.BooleanField(help_text="Jobdeck's words about the log, not the job's output.")


class LogPageSerializer(serializers.Serializer[Any]):
    attempt = serializers.IntegerField()
    lines = LineSerializer(many=True)
    total = serializers.IntegerField()
    is_complete = serializers.BooleanField(help_text="No line will be added after `total`.")


class MatchesSerializer(serializers.Serializer[Any]):
    numbers = serializers.ListField(child=serializers.IntegerField())
    has_more = serializers.BooleanField()
