"""The operators' page for the currency, the billing time zone and each cluster's rates."""

from decimal import Decimal
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from portal.core.auth.permissions import require_operator, signed_in
from portal.core.models import User
from portal.core.web.all_errors import save_or_show_errors
from portal.core.web.edit_conflicts import EditForm, locks
from portal.core.web.forms import ParsedField, pairs_field
from portal.text.money import parse_amount, write_amount
from quotas.accounting.tariff import read_rates
from quotas.billing import actions
from quotas.engine.resources import CPU, GPU, MEMORY
from quotas.models import Billing, Cluster

_USUAL = (CPU, MEMORY, GPU)


class BillingForm(EditForm):
    currency = forms.CharField(help_text="A code such as EUR. Closed months keep theirs.")
    exchange_rate = ParsedField(
        parse_amount, write_amount, required=True, label="One US dollar is", help_text="Catalogues are in US dollars."
    )
    time_zone = forms.CharField(
        widget=forms.TextInput({"list": "time-zones"}), help_text="Months and days end at midnight there."
    )
    amounts = forms.ChoiceField(
        label="Amounts in the old currency",
        choices=[("", "Choose…"), (actions.CONVERT, "Convert them"), (actions.KEEP, "Keep their numbers")],
        required=False,
    )


def _rate_field(label: str, placeholder: str) -> ParsedField:
    widget = forms.TextInput({"placeholder": placeholder, "inputmode": "decimal"})
    return ParsedField(parse_amount, write_amount, label=label, widget=widget)


class RatesForm(EditForm):
    cpu = _rate_field("A core", "By machine")
    memory = _rate_field("A GiB of memory", "By machine")
    gpu = _rate_field("A GPU", "")
    rates = pairs_field("gpu:A100=2.50", label="Types of GPU, and other resources")

    def __init__(self, cluster: Cluster, data: Any) -> None:
        others = {name: rate for name, rate in cluster.rates.items() if name not in _USUAL}
        super().__init__(data, prefix=f"cluster-{cluster.pk}", initial=cluster.rates | {"rates": others})
        self.cluster = cluster

    def saved_texts(self) -> dict[str, str]:
        """Rates that were typed for one currency must not be saved in another."""
        return super().saved_texts() | {"the currency": Billing.current().currency}

    def all_rates(self) -> dict[str, object]:
        usual = {name: write_amount(rate) for name in _USUAL if (rate := self.cleaned_data[name]) is not None}
        return {**(self.cleaned_data["rates"] or {}), **usual}


@locks
def billing_page(request: HttpRequest) -> HttpResponse:
    user, billing, sent = signed_in(request), Billing.current(), request.POST.get("cluster")
    require_operator(user)
    saved = {name: getattr(billing, name) for name in ("currency", "exchange_rate", "time_zone")}
    form = BillingForm(request.POST if request.POST and not sent else None, initial=saved)
    rates = [RatesForm(each, request.POST if each.name == sent else None) for each in Cluster.objects.registered()]
    if any([_save_billing(form, user), *(_save_rates(each, user) for each in rates)]):
        messages.success(request, "Saved. Running jobs pay these prices from now on.")
        return redirect("billing")
    context = {"form": form, "rates": rates, "billing": billing, "time_zones": sorted(available_timezones())}
    return render(request, "quotas/billing.html", context)


def _save_billing(form: BillingForm, user: User) -> bool:
    def check() -> None:
        """With the texts as they were typed, since what is right for one depends on the others."""
        typed = {
            name: form.data.get(name, "").replace("\0", "").strip() for name in ("currency", "time_zone", "amounts")
        }
        actions.check_billing(rate=form.cleaned_data["exchange_rate"], **typed)

    def save() -> Billing:
        return actions.change_billing(**form.cleaned_data, actor=user)

    return bool(save_or_show_errors(form, save, check, {"exchange_rate": None}))


def _save_rates(form: RatesForm, user: User) -> bool:
    def save() -> bool:
        actions.set_rates(form.cluster, form.all_rates(), actor=user)
        return True

    return bool(
        save_or_show_errors(form, save, lambda: read_rates(form.all_rates()), dict.fromkeys(_USUAL, Decimal(0)))
    )
