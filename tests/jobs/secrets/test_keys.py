import io

import pytest
from django.core.management import CommandError, call_command

from jobdeck.errors import InputError
from jobs.management.commands import doctor
from jobs.models import AttemptSecrets
from jobs.secrets import delivery
from tests.helpers import browser_of, submit
from tests.jobs.secrets.conftest import NAMED, OWN, TEAMS, submit_with_env

NEW_KEY = "a new key that is long enough for anyone"
VALUES = {"HF_TOKEN": OWN, "KEY": TEAMS}


@pytest.fixture
def attempt(cluster, developer, personal):
    """With a value in each table."""
    attempt = submit_with_env(developer, {"KEY": TEAMS}, secrets=NAMED).attempts.get()
    assert delivery.values_for(attempt) == VALUES
    return attempt


def rotate():
    call_command("rotate_secrets", stdout=(said := io.StringIO()))
    return said.getvalue()


def test_after_a_rotation_the_old_key_is_not_needed(attempt, settings):
    settings.ENCRYPTION_KEY = NEW_KEY
    assert "3 values still under an old key" in doctor._secrets().remark
    assert "Moved 3 values" in rotate() and "Moved 0 values" in rotate()
    settings.SECRET_KEY = "another secret key"
    assert delivery.masked(f"it is {OWN}", attempt) == "it is ***"
    assert delivery.values_for(attempt) == VALUES
    assert (doctor._secrets().fault, doctor._secrets().remark) == ("", "")


def test_a_changed_secret_key_is_reported_everywhere_and_loses_nothing(attempt, developer, settings):
    former, settings.SECRET_KEY = settings.SECRET_KEY, NEW_KEY
    assert doctor._secrets().fault == "3 stored values cannot be read with the portal's keys."
    assert "The portal no longer has its key" in browser_of(developer).get("/settings/secrets/").text
    with pytest.raises(InputError, match="JOBDECK_OLD_ENCRYPTION_KEY"):
        submit(developer, secrets=NAMED)
    with pytest.raises(delivery.SecretUnavailable) as raised:
        delivery.values_for(attempt)
    assert "a key that the portal no longer has" in raised.value.finding.message
    assert delivery.masked(f"it is {OWN}", attempt) == delivery.UNMASKABLE
    with pytest.raises(CommandError, match="3 stored values cannot be read"):
        rotate()

    settings.OLD_ENCRYPTION_KEY = former
    assert "Moved 3 values" in rotate()
    settings.OLD_ENCRYPTION_KEY = ""
    assert delivery.values_for(attempt) == VALUES and AttemptSecrets.objects.count() == 1
