from django.urls import path

from quotas.views import billing, exchange, overview, services, settings

urlpatterns = [
    path("quotas/", overview.overview, name="quotas"),
    path("settings/services/", services.service_list, name="service-list"),
    path("settings/services/<int:service_id>/revoke/", services.service_revoke, name="service-revoke"),
    path("settings/billing/", billing.billing_page, name="billing"),
    path("settings/departments/", settings.tree_editor, name="department-list"),
    path("settings/departments/new/", settings.department_edit, name="department-new"),
    path("settings/departments/import/", exchange.import_page, name="quota-import"),
    path("settings/departments/half-life/", settings.half_life, name="half-life"),
    path("settings/departments/<slug:format_name>.yaml", exchange.export, name="quota-export"),
    path("settings/departments/<department:name>/edit/", settings.department_edit, name="department-edit"),
    path("settings/departments/<department:name>/pause/", settings.department_pause, name="department-pause"),
    path("settings/departments/<department:name>/archive/", settings.department_archive, name="department-archive"),
]
