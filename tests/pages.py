"""A form as a browser holds it, for tests that need no browser."""

from html.parser import HTMLParser


class _Forms(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.forms, self._open = [], None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            self.forms.append({})
        elif tag == "option" and self._open is not None:
            if "selected" in attrs or self._open[-1] is None:
                self._open[-1] = attrs.get("value")
        elif tag in ("input", "select", "textarea") and self.forms and "name" in attrs:
            if "disabled" in attrs or attrs.get("type") == "file":
                return
            values = self.forms[-1].setdefault(attrs["name"], [])
            if tag != "input":
                self._open = values
                values.append(None if tag == "select" else "")
            elif attrs.get("type") != "checkbox":
                values.append(attrs.get("value") or "")
            elif "checked" in attrs:
                values.append(attrs.get("value", "on"))

    def handle_data(self, data):
        if self._open is not None and self.lasttag == "textarea":
            self._open[-1] += data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None


class OpenForm:
    """The form of a page that has the input `having`. After a refusal it holds what the new page does."""

    def __init__(self, client, path, having, action=None):
        self._client, self._action, self._having = client, action or path, having
        self._read(client.get(path))

    def _read(self, response):
        self.page = response.text
        self.values = next(form for form in _Forms(self.page).forms if self._having in form)

    def __getitem__(self, name):
        return ",".join(self.values[name]).replace("\r\n", "\n")

    def send(self, typed=None, **headers):
        self.values |= {name: each if isinstance(each, list) else [each] for name, each in (typed or {}).items()}
        return self._client.post(self._action, self.values, headers=headers)

    def save(self, typed=None):
        """Whether it was taken."""
        response = self.send(typed)
        if response.status_code != 302:
            self._read(response)
        return response.status_code == 302

    def preview(self, typed=None):
        return self.send(typed, **{"HX-Request": "true"}).text
