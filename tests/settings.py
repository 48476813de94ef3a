import os
import tempfile

# Whatever portal the developer's shell points at, the tests leave it alone.
for name in [name for name in os.environ if name.startswith("JOBDECK_") and not name.startswith("JOBDECK_TEST_")]:
    del os.environ[name]
# Nor does boto3 find the developer's credentials, or ask a cloud's metadata address for some.
for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_CA_BUNDLE"]:
    del os.environ[name]
os.environ |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], os.devnull)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from portal.settings import *  # noqa: E402, F403
from portal.settings import DATABASES, MIDDLEWARE  # noqa: E402

SECRET_KEY, HAS_SECRET_KEY = "only for tests", True
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
CELERY_TASK_EAGER_PROPAGATES = True
# Every test client would first index all static files. The portals that tests start do serve them.
MIDDLEWARE = [each for each in MIDDLEWARE if not each.startswith("servestatic.")]

if os.environ.get("JOBDECK_TEST_DATABASE") == "postgresql":
    # conftest.py starts the server and fills in its port.
    options = {"pool": {"min_size": 1, "max_size": 24}}
    DATABASES["default"] = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "OPTIONS": options}
else:
    # A file, because an in-memory database does not lock between threads as the real one does.
    DATABASES["default"]["TEST"] = {"NAME": f"{tempfile.gettempdir()}/jobdeck-test-{os.getpid()}.sqlite3"}
