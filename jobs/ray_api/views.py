"""The routes that Ray's client calls. It wants exactly 200 and exactly these keys, and shows a refusal as text."""

import io
from typing import Any

from django.conf import settings
from django.http import Http404, HttpResponse
from rest_framework import exceptions, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from jobs.models import Job
from jobs.ray_api import actions, details, exit_status, output, packages
from jobs.ray_api.request import JobSubmitRequest
from jobs.uploads import store
from portal.core.auth.permissions import signed_in
from portal.core.web.api import BearerAuthentication
from portal.text.validation import validated

API_VERSION = "4"
RAY_VERSION = "2.61.0"  # whose API this is. The client only compares it with the versions that its options need.


class TailBroke(exceptions.APIException):
    status_code = status.HTTP_503_SERVICE_UNAVAILABLE


class RayView(APIView):
    authentication_classes = [BearerAuthentication]
    schema = None  # the API is Ray's to describe

    def initial(self, request: Request, *arguments: Any, **address: Any) -> None:
        super().initial(request, *arguments, **address)
        if not request.path.isprintable():
            raise Http404("There is no such address")
        self.user = signed_in(request)

    def handle_exception(self, exc: Exception) -> Any:
        refusal = super().handle_exception(exc)
        # As Ray does. Its client puts advice of its own in place of a 401's text.
        code = status.HTTP_403_FORBIDDEN if isinstance(exc, exceptions.AuthenticationFailed) else refusal.status_code
        text = refusal.data["detail"].removesuffix(".")  # the client adds one
        headers = {name: value for name, value in refusal.items() if name != "Content-Type"}
        return HttpResponse(text, "text/plain; charset=utf-8", code, headers=headers)

    def describe(self, jobs: list[Job]) -> list[dict[str, Any]]:
        portal_url = settings.PUBLIC_URL or self.request.build_absolute_uri("/").removesuffix("/")
        return details.describe(jobs, self.user, portal_url)


class VersionView(RayView):
    def get(self, request: Request, **address: str) -> Response:
        """A wrong queue is refused only later, since the client would not show this route's reason."""
        exit_status.note_version_request(self.user)
        return Response({"version": API_VERSION, "ray_version": RAY_VERSION, "ray_commit": "", "session_name": ""})


class PackageView(RayView):
    def get(self, request: Request, name: str, **address: str) -> Response:
        if not packages.is_stored(name, self.user):
            raise Http404(f"Package {packages.SCHEME}{name} does not exist")
        return Response({})

    def put(self, request: Request, name: str, **address: str) -> Response:
        store.require_uploader(self.user)
        packages.save(name, request.stream or io.BytesIO(), actor=self.user)
        return Response({})


class JobsView(RayView):
    def get(self, request: Request, queue: str, **address: str) -> Response:
        return Response(self.describe(actions.newest_in(queue, self.user)))

    def post(self, request: Request, queue: str, compute_config: str = "") -> Response:
        submission = actions.submit(validated(JobSubmitRequest, request.data), queue, compute_config, actor=self.user)
        return Response(dict.fromkeys(["job_id", "submission_id"], submission.submission_id))


class JobView(RayView):
    def get(self, request: Request, name: str, **address: str) -> Response:
        job = actions.find(name, self.user)
        submission = actions.own_submission(job, self.user)
        if not (submission and exit_status.has_lost_its_tail(submission)):
            return Response(self.describe([job])[0])
        job = actions.find(job.pk, self.user)  # it may have ended meanwhile
        [told] = self.describe([job])
        if not job.is_final:
            how = f"Follow it again with `ray job logs --follow {name}`."
            raise TailBroke(f"The connection for the log broke, but the job goes on. {how} {told['message']} ")
        if job.state == Job.State.CANCELLED:  # for STOPPED, the command would exit with 0
            told |= {"status": "FAILED", "message": f"The job was stopped before it could succeed. {told['message']}"}
        return Response(told)

    def delete(self, request: Request, name: str, **address: str) -> Response:
        actions.delete(actions.find(name, self.user), actor=self.user)
        return Response({"deleted": True})


class StopView(RayView):
    def post(self, request: Request, name: str, **address: str) -> Response:
        return Response({"stopped": actions.stop(actions.find(name, self.user), actor=self.user)})


class LogsView(RayView):
    def get(self, request: Request, name: str, **address: str) -> Response:
        return Response({"logs": output.so_far(actions.find(name, self.user))})
