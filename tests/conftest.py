from datetime import UTC, datetime, timedelta

import pytest
from django.conf import settings as django_settings
from django.utils import timezone
from hypothesis import settings as hypothesis_settings
from plotly.graph_objects import Figure

from jobs.clusters import connections
from jobs.spec.manifests.supported import MANIFEST_KINDS
from portal.celery import app
from portal.core.models import User
from quotas.charts import base as charts
from quotas.departments import actions
from quotas.models import Cluster
from quotas.spec.departments import Role

SERVICES = ("servers", "cluster", "nodes", "proxy", "portal", "browser", "file_store")
pytest_plugins = [f"tests.services.{name}" for name in SERVICES]

SLOW_FIXTURES = {"testcluster", "spare_cluster", "local_cluster", "start_portal", "start_prometheus", "chromium", "s3"}

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db"} & set(item.fixturenames):
            item.add_marker(pytest.mark.database)
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    database = django_settings.DATABASES["default"]
    if database["ENGINE"].endswith("postgresql"):
        database.update(HOST="127.0.0.1", PORT=request.getfixturevalue("postgres_port"), USER="postgres")


@pytest.fixture(autouse=True)
def data_dir(settings, tmp_path):
    settings.DATA_DIR = tmp_path / "data"


@pytest.fixture(autouse=True)
def figures_are_valid(monkeypatch):
    """Plotly refuses what it does not know, and rewrites shorthand that only its Python classes understand."""
    build = charts.figure

    def checked(*arguments, **options):
        figure = build(*arguments, **options)
        read = Figure(figure).to_plotly_json()
        for ours, theirs in zip([*figure["data"], figure["layout"]], [*read["data"], read["layout"]], strict=True):
            assert {key for key, value in ours.items() if value is not None} <= set(theirs)
        return figure

    monkeypatch.setattr(charts, "figure", checked)


@pytest.fixture
def operator(db):
    return User.objects.create_user("operator", is_operator=True)


@pytest.fixture
def research(operator):
    return actions.create_department("research", actor=operator)


@pytest.fixture
def developer(research, operator):
    user = User.objects.create_user("developer")
    actions.change_department(research, members={"developer": Role.MEMBER}, actor=operator)
    return user


@pytest.fixture
def colleague(developer, research, operator):
    user = User.objects.create_user("colleague")
    members = {"developer": Role.MEMBER, "colleague": Role.MEMBER}
    actions.change_department(research, members=members, actor=operator)
    return user


@pytest.fixture
def lead(developer, research, operator):
    user = User.objects.create_user("lead")
    actions.give_role(research, "lead", Role.OWNER, actor=operator)
    return user


@pytest.fixture
def outsider(operator):
    user = User.objects.create_user("outsider")
    actions.create_department("elsewhere", members={"outsider": Role.MEMBER}, actor=operator)
    return user


@pytest.fixture
def cluster(db):
    """A record that serves every kind. Nothing is sent to it, since no task runs."""
    return Cluster.objects.create(name="test", backend="kubernetes", serves=list(MANIFEST_KINDS), autoscales=True)


@pytest.fixture
def tasks_run_inline(transactional_db):
    """Each Celery task runs as it is sent. There is no beat and no watcher: a test polls when it wants to."""
    app.loader.import_default_modules()
    app.conf.task_always_eager = True
    yield
    app.conf.task_always_eager = False


@pytest.fixture
def local_cluster(tasks_run_inline, settings):
    settings.LOCAL_RUNNER = True
    yield Cluster.objects.create(name="local", backend="local")
    connections.local_backend().shut_down()


class Clock:
    now = datetime(2031, 1, 30, 12, tzinfo=UTC)

    tick = timedelta()  # at each look

    def read(self):
        self.now += self.tick
        return self.now

    def advance(self, **length):
        self.now += timedelta(**length)


@pytest.fixture
def clock(monkeypatch):
    """Time stands still until a test moves it."""
    clock = Clock()
    monkeypatch.setattr(timezone, "datetime", type("datetime", (datetime,), {"now": lambda tz: clock.read()}))
    return clock
