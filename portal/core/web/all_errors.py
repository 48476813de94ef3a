"""Showing all of a form's errors at once.

An action stops at its first refusal, and is not even called while a field is wrong. So once a form has an error, its
checks are run again with a stand-in for each wrong field, until they find nothing new.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from django import forms
from django.db import transaction

from jobdeck.errors import InputError, Problem
from portal.core.web.forms import show_problems

Result = TypeVar("Result")


def save_or_show_errors(
    form: forms.BaseForm,
    save: Callable[[], Result],
    check: Callable[[], object],
    stand_ins: Mapping[str, Any] | None = None,
) -> Result | None:
    """Both read the form's `cleaned_data`. `check` refuses what `save` would, and changes nothing.

    A field's stand-in is its initial value, unless `stand_ins` has one. A form may have its own `refuse`.
    """
    if not form.is_bound:
        return None
    shown: set[Problem] = set()
    try:
        if form.is_valid():
            return save()
    except InputError as error:
        _show(form, error, shown)
    replaced: set[str] = set()
    while wrong := (form.errors.keys() & form.fields.keys()) - replaced:
        replaced |= wrong
        try:
            form.cleaned_data |= {name: _stand_in(form[name], stand_ins or {}) for name in replaced}
            check()
        except forms.ValidationError:  # a field that must be filled in has no stand-in
            break
        except InputError as error:
            _show(form, error, shown)
    return None


def rehearsal(save: Callable[[], object]) -> Callable[[], None]:
    """The check for an action that only writes to the database: the action itself, rolled back."""

    @transaction.atomic
    def check() -> None:
        save()
        transaction.set_rollback(True)

    return check


def _stand_in(field: forms.BoundField, given: Mapping[str, Any]) -> Any:
    return given[field.name] if field.name in given else field.field.clean(field.field.prepare_value(field.initial))


def _show(form: forms.BaseForm, error: InputError, shown: set[Problem]) -> None:
    """What is said of a field that was wrong already is about its stand-in, and is dropped."""
    earlier = {name: errors.copy() for name, errors in form.errors.items() if name in form.fields}
    refuse = getattr(form, "refuse", partial(show_problems, form))
    refuse(InputError.of(*(each for each in error.problems if each not in shown)))
    form.errors.update(earlier)
    shown.update(error.problems)
