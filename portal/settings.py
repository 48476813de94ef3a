"""Every setting comes from the environment; docs/reference/settings.md lists them."""

import contextlib
import re
import ssl
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import environ

from portal.core.files import s3_address

env = environ.Env()
Number = TypeVar("Number", int, float)


def _number(name: str, default: Number, least: float = 1) -> Number:
    with contextlib.suppress(ValueError):
        if (number := type(default)(env.str(name, "") or default)) >= least:
            return number
    sys.exit(f"{name} must be a {'whole ' * isinstance(default, int)}number, {least} or more.")


def _days(name: str, default: int, least: int = 0) -> int:
    return min(_number(name, default, least), 36_500)  # 999999 is meant as never, but is past the range of a date


def _choice(name: str, default: str, *others: str) -> str:
    if (word := env.str(name, "").lower() or default) not in (default, *others):
        sys.exit(f"{name} must be one of: {', '.join((default, *others))}.")
    return word


PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel carries the pages, styles and manual inside the package; a checkout has them beside it.
ASSET_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

DATA_DIR = Path(env.str("JOBDECK_DATA_DIR", ".jobdeck")).resolve()
_key_file = DATA_DIR / "secret-key"
SECRET_KEY = env.str("JOBDECK_SECRET_KEY", "") or (_key_file.read_text().strip() if _key_file.exists() else "")
HAS_SECRET_KEY = len(SECRET_KEY) >= 32
ENCRYPTION_KEY = env.str("JOBDECK_ENCRYPTION_KEY", "")  # of stored secrets; without it, the secret key
OLD_ENCRYPTION_KEY = env.str("JOBDECK_OLD_ENCRYPTION_KEY", "")
if 0 < len(ENCRYPTION_KEY) < 32:
    sys.exit("JOBDECK_ENCRYPTION_KEY must have 32 or more random characters.")
PUBLIC_URL = env.str("JOBDECK_PUBLIC_URL", "").rstrip("/")
ALLOWED_HOSTS = env.list("JOBDECK_ALLOWED_HOSTS", default=["127.0.0.1", "localhost", "[::1]"])
CSRF_TRUSTED_ORIGINS = env.list("JOBDECK_TRUSTED_ORIGINS", default=[])
if PUBLIC_URL:
    if not PUBLIC_URL.startswith(("http://", "https://")):
        sys.exit("JOBDECK_PUBLIC_URL must begin with https:// or http://.")
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname)
    CSRF_TRUSTED_ORIGINS.append(PUBLIC_URL)
APPS_DOMAIN = env.str("JOBDECK_APPS_DOMAIN", "").lower().removeprefix("*").strip(".")
if APPS_DOMAIN and not re.fullmatch(r"([a-z0-9][-a-z0-9]*\.)*[a-z][-a-z0-9]*", APPS_DOMAIN):
    sys.exit("JOBDECK_APPS_DOMAIN must be a domain without a scheme or a port, such as apps.example.net.")
if PUBLIC_URL.startswith("https:"):
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
SILENCED_SYSTEM_CHECKS = [
    *("security.W005", "security.W021"),  # HSTS for other hosts, and preloading it, are the domain's owner's to decide
    "axes.W006",  # behind a proxy everyone has one address, so names are locked and not addresses
]
METRICS_TOKEN = env.str("JOBDECK_METRICS_TOKEN", "")
MAX_WAITING_JOBS = _number("JOBDECK_MAX_WAITING_JOBS", 200_000)
MAX_REQUESTS_PER_MINUTE = _number("JOBDECK_MAX_REQUESTS_PER_MINUTE", 12_000)
MAX_LOG_MIB = _number("JOBDECK_MAX_LOG_MIB", 1024)
MAX_OUTPUT_MIB = _number("JOBDECK_MAX_OUTPUT_MIB", 10_240)
OUTPUT_WAIT_SECONDS = _number("JOBDECK_OUTPUT_WAIT_SECONDS", 3600, least=0)
MAX_SOCKETS = _number("JOBDECK_MAX_SOCKETS", 1000)
KEEP_LOGS_DAYS = _days("JOBDECK_KEEP_LOGS_DAYS", 90)
KEEP_EVENTS_DAYS = _days("JOBDECK_KEEP_EVENTS_DAYS", 90)
KEEP_UPLOADS_DAYS = _days("JOBDECK_KEEP_UPLOADS_DAYS", 30)
KEEP_OUTPUTS_DAYS = _days("JOBDECK_KEEP_OUTPUTS_DAYS", 90)
KEEP_JOBS_DAYS = _days("JOBDECK_KEEP_JOBS_DAYS", 0)
if KEEP_JOBS_DAYS and not KEEP_LOGS_DAYS:
    sys.exit("JOBDECK_KEEP_JOBS_DAYS needs a JOBDECK_KEEP_LOGS_DAYS above 0, since a job stays as long as its log.")
if S3_URL := env.str("JOBDECK_S3_URL", "").strip():
    try:
        s3_address.parse(S3_URL)
    except ValueError as error:
        sys.exit(str(error))
ALIVE_FILE = env.str("JOBDECK_ALIVE_FILE", "")
REDIS_URL = env.str("JOBDECK_REDIS_URL", "")
REDIS_TIMEOUTS = {"socket_timeout": 3, "socket_connect_timeout": 3}
DATABASE_TIMEOUT_SECONDS = _number("JOBDECK_DATABASE_TIMEOUT_SECONDS", 60, least=0)
POLL_SECONDS = _number("JOBDECK_POLL_SECONDS", 3.0, least=0.1)
NODE_LOST_SECONDS = _number("JOBDECK_NODE_LOST_SECONDS", 300)
LOCAL_RUNNER = False  # only `jobdeck up` turns it on: its processes belong to one portal process

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.forms",
    "axes",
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
    "portal.core.web.middleware.request_ids",
    "portal.core.web.middleware.probes",
    "portal.core.web.middleware.content_security_policy",
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "portal.core.web.live_fetches.OthersFirst",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",  # it reads the body, which a stranger must not make it do
    "portal.core.web.middleware.request_limit",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "portal.core.web.middleware.viewer_time_zone",
    "portal.core.web.middleware.FileStoreErrors",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSET_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["portal.core.web.template_tags", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "quotas.views.context_processors.menus",
                "jobs.views.context_processors.notices",
                "jobs.views.context_processors.setup",
            ],
        },
    }
]
FORM_RENDERER = "portal.core.web.forms.TablerRenderer"

try:
    _database: dict[str, Any] = env.db("JOBDECK_DATABASE_URL", default="sqlite://")
except ValueError:
    sys.exit("JOBDECK_DATABASE_URL is no address. Percent-encode the / # ? and @ of its password.")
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
    from portal.core.db.postgresql import Connection

    _pool = {"min_size": 1, "max_size": 24, "timeout": 10, "connection_class": Connection}
    _database["OPTIONS"] = {"connect_timeout": 5, **_database.get("OPTIONS", {}), "pool": _pool}
    _database["CONN_HEALTH_CHECKS"] = True
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "core.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}"}
    for name in ("MinimumLengthValidator", "CommonPasswordValidator", "NumericPasswordValidator")
]
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_FAILURE_LIMIT, AXES_COOLOFF_TIME, AXES_LOCKOUT_PARAMETERS = 10, timedelta(minutes=15), ["username"]
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_VERBOSE = False
AXES_LOCKOUT_CALLABLE = "portal.core.views.sign_in.locked_out"
OIDC_ISSUER = env.str("JOBDECK_OIDC_ISSUER", "")
OIDC_CLIENT_ID = env.str("JOBDECK_OIDC_CLIENT_ID", "")
OIDC_CLIENT_SECRET = env.str("JOBDECK_OIDC_CLIENT_SECRET", "")
OIDC_SCOPES = env.str("JOBDECK_OIDC_SCOPES", "openid profile email")
OIDC_USERNAME_CLAIM = env.str("JOBDECK_OIDC_USERNAME_CLAIM", "preferred_username")
OIDC_GROUPS_CLAIM = env.str("JOBDECK_OIDC_GROUPS_CLAIM", "groups")
OIDC_OPERATOR_GROUPS = env.list("JOBDECK_OIDC_OPERATOR_GROUPS", default=[])
OIDC_LAPSE_DAYS = _days("JOBDECK_OIDC_LAPSE_DAYS", 30, least=1)
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "job-list"
# Browsers share cookies among the ports of a host, so keep clear of other Django sites on localhost.
# With that prefix, an app under the portal's own domain cannot plant cookies on the portal.
_cookie_prefix = "__Host-" if APPS_DOMAIN and PUBLIC_URL.startswith("https:") else ""
SESSION_COOKIE_NAME = f"{_cookie_prefix}jobdeck_session"
CSRF_COOKIE_NAME = f"{_cookie_prefix}jobdeck_csrf"
# A form's percent-encoding can triple a job file of 1 MiB.
MAX_REQUEST_BYTES = 4 * 2**20
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20  # an encoded quota file; `asgi` holds other requests to the above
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
    "portal.core.web.plotly_finder.PlotlyFinder",
]
SERVESTATIC_USE_FINDERS = True  # no collectstatic step

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.core.web.api.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["portal.core.web.rate_limit.Throttle"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["portal.core.web.parsers.JSONParser"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "jobs.api.not_found.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Jobdeck",
    "DESCRIPTION": "Submit and follow compute jobs. Send a personal token as `Authorization: Bearer TOKEN`.",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "portal.core.web.api.add_common_refusals",
    ],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "JobState": "jobs.models.Job.State",
        "AttemptState": "jobs.models.Attempt.State",
        "ReplayState": "jobs.models.Replay.State",
        "WorkspaceState": "jobs.models.Workspace.State",
        "InvitationState": "quotas.models.Invitation.State",
        "Occasion": "jobs.models.Occasion",
        "WebhookFormat": "jobs.models.Webhook.Format",
        "ClusterState": ["open", "drained"],
    },
}

CHANNEL_LAYERS: dict[str, dict[str, Any]] = {
    "default": {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [{"address": REDIS_URL, **REDIS_TIMEOUTS}]},
    }
    if REDIS_URL
    else {
        "BACKEND": "portal.core.broadcasts.OneProcessLayer",
        "CONFIG": {"capacity": 100_000, "group_expiry": 10**9},
    }
}

CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
CELERY_BROKER_TRANSPORT = None if REDIS_URL else "portal.core.workers.broker:Transport"
if REDIS_URL.lower().startswith("rediss:"):  # unlike the other clients of Redis, Celery would trust any certificate
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_BROKER_TRANSPORT_OPTIONS = REDIS_TIMEOUTS if REDIS_URL else {}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# Tasks mostly wait for clusters. There are threads for a few clusters: see jobs/lifecycle/concurrency.py.
CELERY_WORKER_POOL, CELERY_WORKER_CONCURRENCY = "threads", 20
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False  # a lost message is made up for by the next poll
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BEAT_SCHEDULER = "portal.core.workers.beat:Scheduler"  # in memory: nothing is worth keeping in a file
_intervals = {"poll": POLL_SECONDS, "sample": 5, "workspaces": 5, "schedules": 5, "tidy": 300, "tidy_files": 30}
_intervals |= dict.fromkeys(["bill", "notify", "read_metrics", "move_logs"], 10)
_intervals |= {"add_up_costs": 30, "weekly_summaries": 300}
CELERY_BEAT_SCHEDULE = {
    name: {"task": f"jobs.tasks.{name}", "schedule": seconds, "options": {"expires": 10 * seconds}}
    for name, seconds in _intervals.items()
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "portal.core.log_context.Plain"}, "json": {"()": "portal.core.log_context.Json"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": _choice("JOBDECK_LOG_FORMAT", "plain", "json")}
    },
    "root": {
        "handlers": ["stderr"],
        "level": _choice("JOBDECK_LOG_LEVEL", "warning", "debug", "info", "error", "critical").upper(),
    },
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "celery": {"level": "WARNING"},
        "botocore": {"level": "WARNING"},  # below that, it logs the key and the signature of each request
        **{name: {"handlers": [], "propagate": True} for name in ("uvicorn", "uvicorn.error")},
    },
}
