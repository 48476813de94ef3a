from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from jobs.api.access import AccessViewSet
from jobs.api.clusters import ClusterViewSet
from jobs.api.costs import JobCostViewSet
from jobs.api.job_sets import JobSetViewSet
from jobs.api.jobs import JobViewSet
from jobs.api.library import ComputeConfigViewSet, TemplateViewSet
from jobs.api.logs import LogViewSet
from jobs.api.metrics import MetricViewSet, SetResultsViewSet
from jobs.api.needs import NeedsViewSet
from jobs.api.notices import NoticeViewSet
from jobs.api.outputs import OutputViewSet
from jobs.api.replays import ReplayViewSet
from jobs.api.schedules import ScheduleViewSet
from jobs.api.secrets import SecretViewSet
from jobs.api.team_defaults import TeamDefaultsViewSet
from jobs.api.uploads import UploadViewSet
from jobs.api.waste import WasteViewSet
from jobs.api.webhooks import WebhookViewSet
from jobs.api.workspaces import WorkspaceViewSet
from jobs.ops.metrics import metrics
from jobs.views.not_found import not_found
from portal.core.views.cli_login import LoginViewSet
from portal.core.views.errors import no_such_route, server_error
from quotas.api.costs import CostViewSet
from quotas.api.departments import DepartmentViewSet
from quotas.api.people import InvitationViewSet, PeopleViewSet
from quotas.api.tree import TreeViewSet

api = SimpleRouter()
api.register("jobs", NeedsViewSet, basename="api-needs")  # first, or its name would be read as a job's id
api.register("jobs", JobViewSet, basename="api-job")
api.register("jobs", LogViewSet, basename="api-log")
api.register("jobs", MetricViewSet, basename="api-metric")
api.register("jobs", OutputViewSet, basename="api-output")
api.register("jobs", AccessViewSet, basename="api-access")
api.register("workspaces", WorkspaceViewSet, basename="api-workspace")
api.register("schedules", ScheduleViewSet, basename="api-schedule")
api.register("job-sets", JobSetViewSet, basename="api-job-set")
api.register("job-sets", SetResultsViewSet, basename="api-set-results")
api.register("templates", TemplateViewSet, basename="api-template")
api.register("compute-configs", ComputeConfigViewSet, basename="api-compute-config")
api.register("secrets", SecretViewSet, basename="api-secret")
api.register("uploads", UploadViewSet, basename="api-upload")
api.register("notices", NoticeViewSet, basename="api-notice")
api.register("webhooks", WebhookViewSet, basename="api-webhook")
api.register("clusters", ClusterViewSet, basename="api-cluster")
api.register("queues", DepartmentViewSet, basename="api-queue")
api.register("queues", PeopleViewSet, basename="api-people")
api.register("queues", TeamDefaultsViewSet, basename="api-team-defaults")
api.register("invitations", InvitationViewSet, basename="api-invitation")
api.register("replays", ReplayViewSet, basename="api-replay")
api.register("costs", CostViewSet, basename="api-cost")
api.register("costs", JobCostViewSet, basename="api-job-cost")
api.register("", WasteViewSet, basename="api-waste")
api.register("quotas", TreeViewSet, basename="api-tree")
api.register("", LoginViewSet, basename="api-login")

handler404 = not_found
handler500 = server_error
urlpatterns = [
    path("", include("jobs.urls")),
    path("", include("jobs.ray_api.urls")),
    path("", include("quotas.urls")),
    path("", include("portal.core.urls")),
    path("metrics", metrics),
    path("api/v1/", include(api.urls)),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="api-schema"),
    path("api/v1/docs/", SpectacularSwaggerSplitView.as_view(url_name="api-schema"), name="api-docs"),
    re_path(r"^api/v1/[\s\S]*/$", no_such_route),
]
