from django.urls import path

from quotas.views import (
    billing,
    department_settings,
    import_export,
    join,
    overview,
    people,
    service_tokens,
    settings_index,
)

urlpatterns = [
    path("settings/", settings_index.first_settings_page),
    path("quotas/", overview.overview, name="quotas"),
    path("join/", join.join, name="join"),
    path("settings/people/", people.add_person, name="person-add"),
    path(
        "settings/people/invitations/<slug:invitation_id>/revoke/", people.revoke_invitation, name="invitation-revoke"
    ),
    path("settings/services/", service_tokens.service_list, name="service-list"),
    path("settings/services/<int:service_id>/revoke/", service_tokens.service_revoke, name="service-revoke"),
    path("settings/billing/", billing.billing_page, name="billing"),
    path("settings/departments/", department_settings.tree_editor, name="department-list"),
    path("settings/departments/new/", department_settings.department_edit, name="department-new"),
    path("settings/departments/import/", import_export.import_page, name="quota-import"),
    path("settings/departments/half-life/", department_settings.half_life, name="half-life"),
    path("settings/departments/<slug:format_name>.yaml", import_export.export, name="quota-export"),
    path("settings/departments/<department:name>/edit/", department_settings.department_edit, name="department-edit"),
    path(
        "settings/departments/<department:name>/pause/", department_settings.department_pause, name="department-pause"
    ),
    path(
        "settings/departments/<department:name>/archive/",
        department_settings.department_archive,
        name="department-archive",
    ),
]
