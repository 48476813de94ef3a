"""Keeps a page that was opened before someone else's change from undoing it.

A form sends back what was stored when it was opened. If that has changed, nothing is saved. The form comes again with
the other's changes merged in and all that was typed kept, and lists those changes. Saving once more then goes through.
"""

import difflib
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse

from portal.core.db.locks import lock_everything

OPENED = "opened"  # the hidden input of templates/forms/errors.html
REFUSAL = "Nothing was saved yet, since this has been changed after you opened it. Check it, and save again."
LONGEST_ECHOED = 64
MOST_COMPARED_LINES = 2000

Texts = Mapping[str, str]  # by input; one that is missing is blank


@dataclass(frozen=True)
class FieldChange:
    """What someone else did to one input."""

    key: str
    label: str
    saved: str
    typed: str
    is_conflict: bool  # it was changed here too

    @property
    def difference(self) -> str:
        """For text of several lines: what saving would do to it."""
        saved, typed = self.saved.splitlines(), self.typed.splitlines()
        if max(len(saved), len(typed)) > MOST_COMPARED_LINES:
            return "It is too long to compare here."
        return "\n".join(difflib.unified_diff(saved, typed, "saved", "yours", lineterm="", n=1))

    @property
    def is_long(self) -> bool:
        return "\n" in self.saved + self.typed


def _echo(text: str) -> str:
    return text if len(text) <= LONGEST_ECHOED else hashlib.sha256(text.encode(errors="replace")).hexdigest()


def read_opened(sent: str | None) -> Texts | None:
    """A request that no page made says nothing of the past, and is taken as it is, like one by REST."""
    if sent is None:
        return None
    try:
        opened = json.loads(sent)
    except (ValueError, RecursionError):
        return {}
    return {key: str(text) for key, text in opened.items()} if isinstance(opened, dict) else {}


def changes_since(opened: Texts, saved: Texts, typed: Texts, label_of: Callable[[str], str]) -> list[FieldChange]:
    """An input that already holds what is saved is no trouble, so neither is a double click."""
    changes = []
    for key in {**saved, **opened}:
        then, now, mine = opened.get(key, ""), saved.get(key, ""), typed.get(key, "")
        if _echo(now) != then and now != mine:
            changes.append(FieldChange(key, label_of(key), now, mine, is_conflict=_echo(mine) != then))
    return changes


@contextmanager
def locked_for(request: HttpRequest) -> Iterator[None]:
    """Around reading, comparing and saving, so that no other change can come between them."""
    if request.method != "POST":
        yield
        return
    with transaction.atomic():
        lock_everything()
        yield


def locks(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """`locked_for` around the whole of a view that calls no other service."""

    @wraps(view)
    def locked(request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        with locked_for(request):
            return view(request, *args, **options)

    return locked


class EditForm(forms.Form):
    """A form whose `initial` is what is stored now. Its page includes forms/errors.html."""

    changes: list[FieldChange]

    @property
    def opened(self) -> str:
        return json.dumps({key: _echo(text) for key, text in self.saved_texts().items() if text}, ensure_ascii=False)

    def full_clean(self) -> None:
        self.changes = []
        if self.is_bound and (opened := read_opened(self.data.get(OPENED))) is not None:
            self.changes = changes_since(opened, self.saved_texts(), self.typed_texts(), self.label_of)
            self.data = self.data.copy()  # type: ignore[attr-defined]
            for change in self.changes:
                if not change.is_conflict:
                    self.put_text(change.key, change.saved)
        super().full_clean()
        if self.changes:
            self.add_error(None, REFUSAL)

    # A form with inputs that are not fields extends these.

    def saved_texts(self) -> dict[str, str]:
        return {each.name: _as_text(each.field, each.field.prepare_value(each.initial)) for each in self}

    def typed_texts(self) -> dict[str, str]:
        return {each.name: _as_text(each.field, each.value()) for each in self}

    def put_text(self, key: str, text: str) -> None:
        field, data = self.fields.get(key), self.data
        if field is None:  # it is only there to be told of
            return
        if isinstance(field, forms.MultipleChoiceField):
            data.setlist(self.add_prefix(key), text.split(", ") if text else [])  # type: ignore[attr-defined]
        else:
            data[self.add_prefix(key)] = "" if _is_box(field) and text == "no" else text  # type: ignore[index]

    def label_of(self, key: str) -> str:
        return str(self[key].label) if key in self.fields else key.capitalize()


def _is_box(field: forms.Field) -> bool:
    return isinstance(field.widget, forms.CheckboxInput)


def _as_text(field: forms.Field, value: Any) -> str:
    if _is_box(field):
        return "yes" if value else "no"
    if isinstance(field, forms.MultipleChoiceField):
        return ", ".join(sorted(map(str, value or ())))
    text = "" if value is None else str(value).replace("\r\n", "\n")
    return text.strip() if getattr(field, "strip", True) else text
