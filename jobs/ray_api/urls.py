from django.urls import re_path

from jobs.ray_api import views

_API = r"^ray/(?P<queue>[^/]+)(?:/(?P<compute_config>[^/]+))?/api"
_JOB = rf"{_API}/jobs/(?P<name>[^/]+)"
TAIL_ROUTE = rf"{_JOB}/logs/tail$"

urlpatterns = [
    re_path(rf"{_API}/version$", views.VersionView.as_view()),
    re_path(rf"{_API}/packages/gcs/(?P<name>[^/]+)$", views.PackageView.as_view()),
    re_path(rf"{_API}/jobs/$", views.JobsView.as_view()),
    re_path(rf"{_JOB}$", views.JobView.as_view()),
    re_path(rf"{_JOB}/stop$", views.StopView.as_view()),
    re_path(rf"{_JOB}/logs$", views.LogsView.as_view()),
]
