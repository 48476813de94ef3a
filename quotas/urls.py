from django.urls import path

from quotas.views import settings, usage

urlpatterns = [
    path("quotas/", usage.overview, name="quotas"),
    path("quotas/<slug:name>/", usage.department, name="department"),
    path("settings/departments/", settings.department_list, name="department-list"),
    path("settings/departments/new/", settings.department_edit, name="department-new"),
    path("settings/departments/<slug:name>/edit/", settings.department_edit, name="department-edit"),
    path("clusters/", settings.cluster_list, name="cluster-list"),
    path("clusters/<slug:name>/autoscaling/", settings.cluster_autoscaling, name="cluster-autoscaling"),
]
