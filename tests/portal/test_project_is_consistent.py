import hashlib
import json
import re
import subprocess
import sys
import tomllib
from collections import Counter

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db.models import JSONField

from portal.core.db.fields import TypedJSONField
from tests.helpers import ROOT


def test_no_migration_is_missing(db, settings):
    settings.MIGRATION_MODULES = {}  # the other tests do without them
    call_command("makemigrations", "--check", "--dry-run")


def test_the_openapi_schema_is_valid_and_public(db, client, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    schema = client.get("/api/v1/schema/?format=json").json()
    assert {"get", "post"} <= schema["paths"]["/api/v1/jobs/"].keys()


def promises(schema, path=""):
    """Its routes, parameters, fields and their values, each as a path."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if path.endswith(("/paths", "/properties")) or key in ("get", "post", "put", "patch", "delete"):
            yield f"{path}/{key}"
        if key in ("parameters", "enum") and isinstance(value, list):
            yield from (f"{path}/{key}/{each['name'] if key == 'parameters' else each}" for each in value)
        yield from promises(value, f"{path}/{key}")


@pytest.fixture
def schemas(db, client):
    committed = json.loads((ROOT / "docs/openapi.json").read_text())
    return set(promises(committed)), set(promises(client.get("/api/v1/schema/?format=json").json()))


def test_nothing_is_dropped_from_the_committed_schema(schemas):
    committed, current = schemas
    assert "/components/schemas/Job/properties/state" in committed
    assert committed - current == set(), "Programs rely on these."


def test_the_committed_schema_has_all_that_was_added(schemas):
    committed, current = schemas
    assert current - committed == set(), "Run `make schema`."


def test_the_client_commands_start_without_django_or_kubernetes():
    code = "import sys, portal.cli.main; print([name for name in ('django', 'kubernetes') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_client_alone_has_the_portals_version_and_no_dependency_that_the_portal_lacks():
    whole, client = (
        tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (ROOT, ROOT / "client")
    )
    names = [{re.match(r"[-\w.]+", each)[0] for each in project["dependencies"]} for project in (whole, client)]
    assert client["version"] == whole["version"] and names[1] <= names[0]

    sources = "".join(path.read_text() for path in (ROOT / "client/jobdeck").rglob("*.py"))
    imported = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)(?:[\w.]* import |$)", sources))
    for_type_checkers = {"typing_extensions"}
    modules = {name.removeprefix("python-") for name in names[1]}
    assert imported - sys.stdlib_module_names - for_type_checkers == {"jobdeck", *modules}


def test_vendored_files_are_as_built():
    vendor = ROOT / "static" / "vendor"
    sums = {name: digest for digest, name in map(str.split, (vendor / "SHA256SUMS").read_text().splitlines())}
    assert sums == {
        str(path.relative_to(vendor)): hashlib.sha256(path.read_bytes()).hexdigest() for path in vendor.glob("*/*")
    }


def test_every_json_column_has_a_type():
    fields = [field for model in apps.get_models() for field in model._meta.fields if isinstance(field, JSONField)]
    assert [field for field in fields if not isinstance(field, TypedJSONField)] == []


def test_no_two_classes_have_one_name():
    """Django wants each management command to be called Command."""
    paths = [
        path for package in ("jobs", "quotas", "portal", "client/jobdeck") for path in (ROOT / package).rglob("*.py")
    ]
    names = Counter(name for path in paths for name in re.findall(r"(?m)^class ([A-Z]\w+)", path.read_text()))
    assert {name for name, count in names.items() if count > 1} == {"Command", "Migration"}
