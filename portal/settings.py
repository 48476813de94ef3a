"""Every setting comes from the environment; docs/operating.md has the table."""

from pathlib import Path
from typing import Any

import environ

env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel carries the pages and styles inside the package; a checkout has them beside it.
ASSET_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

DATA_DIR = Path(env.str("JOBDECK_DATA_DIR", ".jobdeck")).resolve()
_key_file = DATA_DIR / "secret-key"
SECRET_KEY = env.str("JOBDECK_SECRET_KEY", "") or (_key_file.read_text().strip() if _key_file.exists() else "")
ALLOWED_HOSTS = env.list("JOBDECK_ALLOWED_HOSTS", default=["127.0.0.1", "localhost", "[::1]"])
CSRF_TRUSTED_ORIGINS = env.list("JOBDECK_TRUSTED_ORIGINS", default=[])
PUBLIC_URL = env.str("JOBDECK_PUBLIC_URL", "").rstrip("/")  # for the links in notices
REDIS_URL = env.str("JOBDECK_REDIS_URL", "")
POLL_SECONDS = env.float("JOBDECK_POLL_SECONDS", 3)
LOCAL_RUNNER = False  # only `jobdeck up` turns it on: its processes belong to one portal process

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.forms",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "portal.core",
    "quotas",
    "jobs",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "portal.core.middleware.viewer_time_zone",
]
ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSET_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["portal.core.display", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "quotas.context.standing",
                "jobs.context.notices",
            ],
        },
    }
]
FORM_RENDERER = "portal.core.forms.TablerRenderer"

_database: dict[str, Any] = env.db("JOBDECK_DATABASE_URL", default="sqlite://")
if _database["ENGINE"].endswith("sqlite3"):
    if _database["NAME"] == ":memory:":
        _database["NAME"] = DATA_DIR / "jobdeck.sqlite3"
    # IMMEDIATE takes the write lock up front, so that two writers queue instead of failing.
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }
else:
    _database.setdefault("OPTIONS", {})["pool"] = {"min_size": 1, "max_size": 24}
    _database["CONN_HEALTH_CHECKS"] = True
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "core.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}"}
    for name in ("MinimumLengthValidator", "CommonPasswordValidator", "NumericPasswordValidator")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "job-list"
# Browsers share cookies among the ports of a host, so keep clear of other Django sites on localhost.
SESSION_COOKIE_NAME = "jobdeck_session"
CSRF_COOKIE_NAME = "jobdeck_csrf"
# A form's percent-encoding can triple a job file of 1 MiB.
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000  # each member of a department is two

if SENDS_EMAIL := bool(env.str("JOBDECK_EMAIL_URL", "")):
    globals().update(env.email_url("JOBDECK_EMAIL_URL"))
DEFAULT_FROM_EMAIL = env.str("JOBDECK_EMAIL_FROM", "jobdeck@localhost")
EMAIL_TIMEOUT = 10

TIME_ZONE = "UTC"
USE_I18N = False

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSET_DIR / "static"]
STATICFILES_FINDERS = [
    "django.contrib.staticfiles.finders.FileSystemFinder",
    "django.contrib.staticfiles.finders.AppDirectoriesFinder",
    "portal.core.plotly_finder.PlotlyFinder",
]
SERVESTATIC_USE_FINDERS = True  # no collectstatic step

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.core.api.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["portal.core.parsers.BoundedJSONParser"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "portal.core.api.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Jobdeck",
    "DESCRIPTION": "Submit and follow compute jobs. Send a personal token as `Authorization: Bearer TOKEN`.",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "JobState": "jobs.models.Job.State",
        "AttemptState": "jobs.models.Attempt.State",
        "ReplayState": "jobs.models.Replay.State",
        "ClusterState": ["open", "drained"],
    },
}

CHANNEL_LAYERS: dict[str, dict[str, Any]] = {
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
    if REDIS_URL
    else {"BACKEND": "portal.core.live.OneProcessLayer"}
}

CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
# The in-memory broker is polled, by default only once a second.
CELERY_BROKER_TRANSPORT_OPTIONS = {} if REDIS_URL else {"polling_interval": 0.02}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# Tasks mostly wait for clusters. There are threads for a few lanes: see jobs/lifecycle/lanes.py.
CELERY_WORKER_POOL, CELERY_WORKER_CONCURRENCY = "threads", 20
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False  # a lost message is made up for by the next poll
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # nothing worth keeping in a file
CELERY_BEAT_SCHEDULE = {
    name: {"task": f"jobs.tasks.{name}", "schedule": seconds, "options": {"expires": 10 * seconds}}
    for name, seconds in {"poll": POLL_SECONDS, "bill": 10, "notify": 5, "sample": 4}.items()
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": env.str("JOBDECK_LOG_LEVEL", "WARNING").upper()},
    "loggers": {"django": {"handlers": [], "level": "WARNING"}, "django.request": {"level": "ERROR"}},
}
