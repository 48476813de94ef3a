from django.urls import path

from portal.core.views import account, audit, cli_login, groups, health, manual, sign_in, users

urlpatterns = [
    path("healthz", health.alive),
    path("readyz", health.ready),
    path("manual/", manual.manual, name="manual"),
    path("manual/<path:path>", manual.manual, name="manual"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/oidc/", sign_in.to_provider, name="oidc-start"),
    path("sign-in/oidc/return/", sign_in.from_provider, name="oidc-return"),
    path("settings/audit/", audit.audit_page, name="audit"),
    path("sign-out/", sign_in.SignOut.as_view(), name="sign-out"),
    path("cli/", cli_login.enter_code, name="cli-login"),
    path("settings/password/", account.ChangePassword.as_view(), name="password"),
    path("settings/tokens/", account.token_list, name="token-list"),
    path("settings/tokens/<int:token_id>/revoke/", account.token_revoke, name="token-revoke"),
    path("settings/users/", users.user_list, name="user-list"),
    path("settings/users/<int:user_id>/", users.user_change, name="user-change"),
    path("settings/groups/", groups.group_page, name="group-list"),
    path("settings/groups/<int:group_id>/", groups.group_page, name="group-edit"),
    path("settings/groups/<int:group_id>/delete/", groups.group_delete, name="group-delete"),
]
