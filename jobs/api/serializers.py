from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from jobs.kinds.ray_status import RayStatus
from jobs.models import Attempt, Event, Job, Pod
from jobs.spec import submission
from quotas.api import ResourcesField


class SubmitSerializer(serializers.Serializer[Any]):
    text = serializers.CharField(required=False, trim_whitespace=False, help_text="A job file, as YAML or JSON text.")
    template = serializers.CharField(required=False, help_text="A template's name, in place of `text`.")
    values = serializers.DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False),
        default=dict,
        help_text="The template's parameters, or the file's `${name}` placeholders.",
    )
    name = serializers.CharField(default="", allow_blank=True, help_text="Replaces the name in the file.")
    queue = serializers.CharField(default="", allow_blank=True, help_text="Replaces the queue in the file.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("text" in attrs) == ("template" in attrs):
            raise serializers.ValidationError("Give either `text` or `template`.")
        if unknown := sorted(self.initial_data.keys() - self.fields.keys()):
            raise serializers.ValidationError(dict.fromkeys(unknown, "There is no such field."))
        return attrs

    def submission(self) -> submission.Submission:
        given = self.validated_data
        if "text" in given:
            return submission.from_file(given["text"], name=given["name"], values=given["values"])
        named = {"name": given["name"]} if given["name"] else {}
        return submission.from_template(given["template"], given["values"] | named)


class FindingSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()
    fix = serializers.CharField(allow_blank=True)


class JobSerializer(serializers.ModelSerializer[Job]):
    queue = serializers.CharField(source="queue.name")
    owner = serializers.CharField(source="owner.username")
    findings = FindingSerializer(many=True)
    warnings = serializers.ListField(child=serializers.CharField())
    demand = ResourcesField()
    url = serializers.SerializerMethodField(help_text="The job's page.")

    class Meta:
        model = Job
        fields = [
            *("id", "name", "kind", "queue", "owner", "priority", "demand", "state", "reason", "findings", "warnings"),
            *("attempt_count", "created_at", "started_at", "ended_at", "url"),
        ]
        read_only_fields = fields

    def get_url(self, job: Job) -> str:
        return str(self.context["request"].build_absolute_uri(job.get_absolute_url()))


class SubmittedSerializer(serializers.Serializer[Any]):
    jobs = JobSerializer(many=True)


class PodSerializer(serializers.ModelSerializer[Pod]):
    label = serializers.CharField()  # type: ignore[assignment]

    class Meta:
        model = Pod
        fields = ["label", *Pod.STATUS_FIELDS]
        read_only_fields = fields


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    cluster = serializers.CharField(source="cluster.name", allow_null=True)
    cause = FindingSerializer(allow_null=True)
    pods = PodSerializer(many=True)
    ray = serializers.SerializerMethodField()

    class Meta:
        model = Attempt
        fields = [
            *("number", "state", "outcome", "cause", "cluster", "namespace", "pods", "ray"),
            *("queued_at", "admitted_at", "started_at", "running_at", "stopping_at", "ended_at", "cleared_at"),
        ]
        read_only_fields = fields

    def get_ray(self, attempt: Attempt) -> RayStatus | None:
        status: RayStatus | None = attempt.ray_status
        return status


class JobDetailSerializer(JobSerializer):
    attempts = AttemptSerializer(many=True)
    values = serializers.DictField(child=serializers.CharField())

    class Meta(JobSerializer.Meta):
        fields = [*JobSerializer.Meta.fields, "text", "template", "values", "attempts"]
        read_only_fields = fields


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = ["at", "subject", "reason", "message", "is_warning", "count"]
        read_only_fields = fields


class AttemptQuery(serializers.Serializer[Any]):
    attempt = serializers.IntegerField(required=False, min_value=1, max_value=10**6, help_text="Default: the latest.")


class PodQuery(AttemptQuery):
    pod = serializers.CharField(default="", allow_blank=True, help_text="A pod's label or name. Default: all, merged.")


class LogQuery(PodQuery):
    after = serializers.IntegerField(default=0, min_value=0, max_value=10**15, help_text="The last line you have.")
    limit = serializers.IntegerField(default=2000, min_value=1, max_value=10_000)
    tail = serializers.IntegerField(required=False, min_value=1, help_text="Skip all but this many last lines.")


class SearchQuery(PodQuery):
    text = serializers.CharField(max_length=500, trim_whitespace=False)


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


@extend_schema_field({"type": "object", "additionalProperties": {"type": "object"}})
class ParametersField(serializers.Field[Any, Any, Any, Any]):
    def to_representation(self, value: Any) -> dict[str, Any]:
        return {name: parameter.model_dump() for name, parameter in value.items()}


class TemplateSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    title = serializers.CharField()
    description = serializers.CharField()
    parameters = ParametersField()
