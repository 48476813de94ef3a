from collections.abc import Callable
from typing import Any

from django.db.models import Prefetch
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, pagination, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck.errors import InputError
from jobs import actions
from jobs.api import serializers
from jobs.forecasts.preview import Previewer
from jobs.forecasts.start_time import StartTime, estimate
from jobs.forms.job_filter import JobFilter
from jobs.logs.selection import choose_attempt
from jobs.models import Attempt, Job, JobQuerySet
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.core.auth.permissions import signed_in
from portal.core.db.slicing import sliced
from portal.core.web.api import RefusalSerializer, read_query, refusal

MAX_KEY_LENGTH = 200

_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="Repeating a request with the same key returns the first job, with status 200.",
)
_CREATED = {
    201: serializers.SubmittedSerializer,
    200: serializers.SubmittedSerializer,
    409: RefusalSerializer,
}


class JobPages(pagination.LimitOffsetPagination):
    default_limit = 50
    max_limit = 500

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        self.request, self.count, self.offset = request, self.get_count(queryset), self.get_offset(request)
        self.limit = self.get_limit(request) or self.default_limit
        return sliced(queryset, self.offset, self.offset + self.limit) if self.offset < self.count else []


@extend_schema(tags=["jobs"])
class JobViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet[Job]):
    """The jobs in your queues, newest first."""

    queryset = Job.objects.none()  # tells the schema the model
    lookup_value_regex = "[-\\w]+"
    filter_backends = [DjangoFilterBackend]
    filterset_class = JobFilter
    pagination_class = JobPages

    def get_queryset(self) -> JobQuerySet:
        if self.action == "list":
            return Job.objects.listed_for(signed_in(self.request))
        jobs = Job.objects.visible_to(signed_in(self.request))
        attempts = Prefetch("attempts", Attempt.objects.select_related("cluster", "autoscaling"))
        return jobs.select_related("queue", "owner", "job_set", "source").prefetch_related(attempts, "attempts__pods")

    def get_object(self) -> Job:
        return self.get_queryset().find(self.kwargs["pk"])

    def get_serializer_class(self) -> Any:
        return serializers.JobSerializer if self.action == "list" else serializers.JobDetailSerializer

    @extend_schema(request=serializers.SubmitSerializer, responses=_CREATED, parameters=[_KEY])
    def create(self, request: Request) -> Response:
        """Submit a job file, manifests, an Armada file or a template."""
        submit_request = self._submit_request(serializers.SubmitSerializer)
        return self._submit(lambda key: submitting.submit(submit_request, key=key, actor=signed_in(request)))

    @extend_schema(
        request=serializers.PreviewRequestSerializer,
        responses=serializers.PreviewSerializer,
    )
    @action(detail=False, methods=["post"])
    def preview(self, request: Request) -> Response:
        """How many jobs the same request would make, their cost, and whether they would start. It changes nothing."""
        submit_request = self._submit_request(serializers.PreviewRequestSerializer)
        return Response(serializers.PreviewSerializer(Previewer(submit_request, signed_in(request)).preview()).data)

    def _submit_request(self, reader: type[serializers.SubmitSerializer]) -> SubmitRequest:
        given = reader(data=self.request.data)
        given.is_valid(raise_exception=True)
        return given.submit_request(signed_in(self.request))

    @extend_schema(request=None, responses=_CREATED, parameters=[_KEY])
    @action(detail=True, methods=["post"], url_path="run-again")
    def run_again(self, request: Request, pk: str) -> Response:
        """Submit the same job anew. In a set it takes the place of one that failed or was cancelled."""
        job = self.get_object()
        return self._submit(lambda key: actions.run_again(job, key=key, actor=signed_in(request)))

    @extend_schema(request=None, responses=_CREATED, parameters=[_KEY])
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, pk: str) -> Response:
        """As `run-again`, but the new job starts with a copy of this one's checkpoint folder."""
        job = self.get_object()
        return self._submit(lambda key: actions.run_again(job, key=key, resume=True, actor=signed_in(request)))

    @extend_schema(request=None, responses=_CREATED)
    @action(detail=True, methods=["post"])
    def widen(self, request: Request, pk: str) -> Response:
        """Replace a job that has the finding `no-capacity` by one for any machine as large, on demand too."""
        job = self.get_object()
        return self._submit(lambda _: actions.widen(job, actor=signed_in(request)))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop the job. One that has already ended is left as it is."""
        actions.cancel(self.get_object(), actor=signed_in(request))
        return self.retrieve(request)

    @extend_schema(parameters=[serializers.AttemptQuery], responses=serializers.EventSerializer(many=True))
    @action(detail=True, pagination_class=None, filter_backends=[])
    def events(self, request: Request, pk: str) -> Response:
        """What Jobdeck and the cluster reported about one attempt."""
        attempt = choose_attempt(self.get_object(), read_query(serializers.AttemptQuery, request).get("attempt"))
        return Response(serializers.EventSerializer(attempt.events.all(), many=True).data)

    @extend_schema(responses=serializers.StartTimeSerializer)
    @action(detail=True, url_path="start-time", filter_backends=[])
    def start_time(self, request: Request, pk: str) -> Response:
        """When a waiting job may start, if nothing new arrives."""
        job = self.get_object()
        found = estimate(job) or StartTime(no_basis="it is not waiting for room")
        return Response(serializers.StartTimeSerializer(found).data)

    def _submit(self, submit: Callable[[str], tuple[list[Job], bool]]) -> Response:
        key = self.request.headers.get("Idempotency-Key", "")
        if len(key) > MAX_KEY_LENGTH:
            raise InputError(f"A key has at most {MAX_KEY_LENGTH} characters.", "Idempotency-Key")
        try:
            jobs, is_new = submit(key)
        except submitting.KeyReused as error:
            return refusal(error, status.HTTP_409_CONFLICT)
        body = serializers.SubmittedSerializer({"jobs": jobs}, context={"request": self.request}).data
        return Response(body, status.HTTP_201_CREATED if is_new else status.HTTP_200_OK)
