"""The pages where people choose what they are told, and operators add webhooks."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from jobs.models import Channel, Notice, Occasion, Subscription, Webhook
from jobs.notices import actions
from jobs.waste import weekly
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.edit_conflicts import EditForm
from portal.core.web.forms import ParsedField, refusal_in
from portal.text.names import check_web_address
from quotas.models import Billing

MOST_LISTED = 15


class SubscriptionForm(EditForm):
    email = forms.EmailField(label="Email address", required=False, max_length=254)
    browser = forms.MultipleChoiceField(choices=Occasion.choices, required=False)
    by_email = forms.MultipleChoiceField(label="Email", choices=Occasion.choices, required=False)


class WebhookForm(forms.Form):
    department = forms.ModelChoiceField(
        actions.webhook_departments(),
        to_field_name="name",
        label="Department",
        empty_label=None,
        help_text="With everything in it.",
    )
    url = ParsedField(
        check_web_address, str, required=True, label="Address", max_length=2000, help_text="It is not shown again."
    )
    format = forms.ChoiceField(choices=Webhook.Format.choices, help_text="Chat is in the form that Slack takes.")
    occasions = forms.MultipleChoiceField(
        label="When",
        choices=Occasion.choices,
        initial=[Occasion.FAILED, Occasion.BUDGET],
        widget=forms.CheckboxSelectMultiple,
    )


def notices_page(request: HttpRequest) -> HttpResponse:
    user, fields = signed_in(request), {"browser": Channel.BROWSER, "by_email": Channel.EMAIL}
    saved = list(Subscription.objects.filter(user=user).values_list("occasion", "channel"))
    chosen = {name: [occasion for occasion, channel in saved if channel == fields[name]] for name in fields}
    form = SubscriptionForm(request.POST if request.method == "POST" else None, initial={"email": user.email, **chosen})
    form.fields["email"].disabled = form.fields["by_email"].disabled = not settings.SENDS_EMAIL
    if form.is_valid():
        wanted = {(occasion, str(fields[name])) for name in fields for occasion in form.cleaned_data[name]}
        with refusal_in(form):
            actions.subscribe(form.cleaned_data["email"], wanted, actor=user)
            if "test" in request.POST:
                actions.test_own(actor=user)
            messages.success(request, "Saved." if wanted else "Saved. You will be told nothing.")
            return redirect("notices")
    recent = Notice.objects.filter(user=user).order_by("-pk")[:MOST_LISTED]
    context = {"form": form, "sends_email": settings.SENDS_EMAIL, "recent": recent}
    context["occasions"] = actions.occasions_for(user)
    context |= {"next_summary_at": weekly.next_for(user), "billing_zone": Billing.current().time_zone}
    context["gets_summary"] = any(occasion == Occasion.WEEKLY for occasion, _ in saved)
    return render(request, "jobs/notices.html", context)


@require_POST
def dismiss(request: HttpRequest, up_to: int) -> HttpResponse:
    actions.dismiss(up_to, actor=signed_in(request))
    return HttpResponse(status=204)


@never_cache
def webhook_list(request: HttpRequest) -> HttpResponse:
    user, secret = signed_in(request), ""
    require_operator(user)
    form = WebhookForm(request.POST or None)
    if form.is_valid():
        added = actions.add_webhook(**form.cleaned_data, actor=user)
        if added.format == Webhook.Format.CHAT:
            return redirect("webhook-list")
        form, secret = WebhookForm(), added.secret
    webhooks = Webhook.objects.select_related("department").order_by("department__name", "pk")
    rows = [(each, each.notices.order_by("pk").last()) for each in webhooks]
    return render(request, "jobs/webhooks.html", {"form": form, "rows": rows, "secret": secret})


@require_POST
def webhook_change(request: HttpRequest, webhook_id: int) -> HttpResponse:
    require_operator(signed_in(request))
    act = actions.remove_webhook if "remove" in request.POST else actions.test_webhook
    act(get_object_or_404(Webhook, pk=webhook_id), actor=signed_in(request))
    return redirect("webhook-list")
