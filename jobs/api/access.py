from typing import Any

from django.conf import settings
from django.urls import reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck.errors import InputError
from jobs.access import apps, entering, stacks
from jobs.backends.base import BackendError
from jobs.models import Job
from portal.core.auth.permissions import signed_in


class PortSerializer(serializers.Serializer[Any]):
    name, port = serializers.CharField(), serializers.IntegerField()
    url = serializers.CharField(allow_null=True, help_text="For a browser. Null without `JOBDECK_APPS_DOMAIN`.")
    token_variable = serializers.CharField(
        allow_blank=True, help_text="The pod's variable with the token that it wants."
    )


class StackSerializer(serializers.Serializer[Any]):
    pid, command, state = serializers.IntegerField(), serializers.CharField(), serializers.CharField()
    threads = serializers.CharField(allow_blank=True, help_text="As py-spy prints them.")


class PodStacksSerializer(serializers.Serializer[Any]):
    pod, processes = serializers.CharField(), StackSerializer(many=True)
    note = serializers.CharField(allow_blank=True, help_text="Why something is missing.")


@extend_schema(tags=["jobs"])
class AccessViewSet(viewsets.GenericViewSet[Job]):
    queryset = Job.objects.none()  # tells the schema the model
    serializer_class = PodStacksSerializer
    lookup_value_regex = "[-\\w]+"

    @extend_schema(responses=PortSerializer(many=True))
    @action(detail=True)
    def ports(self, request: Request, pk: str) -> Response:
        """The job's named ports, with Ray's dashboard and JupyterLab. Only for those who may enter it."""
        job = entering.find_job(pk, signed_in(request))
        found = [
            {
                "name": app.name,
                "port": app.port,
                "url": request.build_absolute_uri(reverse("job-app", args=[pk, app.name]))
                if settings.APPS_DOMAIN
                else None,
                "token_variable": apps.token_variable(job.spec) if app.token_scheme else "",
            }
            for app in apps.apps_of(job.spec).values()
        ]
        return Response(PortSerializer(found, many=True).data)

    @extend_schema(request=None, responses=PodStacksSerializer(many=True))
    @action(detail=True, methods=["post"])
    def stacks(self, request: Request, pk: str) -> Response:
        """What each Python process of the job is doing now."""
        user = signed_in(request)
        try:
            return Response(PodStacksSerializer(stacks.dump(entering.find_job(pk, user), user), many=True).data)
        except BackendError as error:
            raise InputError(entering.in_words(error)) from None
