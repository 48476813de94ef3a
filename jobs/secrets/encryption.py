"""Values as the database holds them: encrypted and signed by Fernet, under a key that is only in the settings."""

import base64
import json
from collections.abc import Mapping

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac

WRONG_KEY = "It was encrypted with a key that the portal no longer has."
HOW_TO_RECOVER = "An operator can give the portal that key as JOBDECK_OLD_ENCRYPTION_KEY."


class WrongKey(Exception):
    """None of the portal's keys opens a value."""


def encrypt(value: str) -> str:
    return _keys().encrypt(value.encode()).decode()


def decrypt(ciphertext: str) -> str:
    try:
        return _keys().decrypt(ciphertext).decode()
    except InvalidToken:
        raise WrongKey from None


def encrypt_variables(variables: Mapping[str, str]) -> str:
    return encrypt(json.dumps(variables))


def decrypt_variables(ciphertext: str) -> dict[str, str]:
    return dict(json.loads(decrypt(ciphertext)))


def is_readable(ciphertext: str) -> bool:
    return _opens(_keys(), ciphertext)


def has_current_key(ciphertext: str) -> bool:
    return _opens(_fernet(_current_key()), ciphertext)


def _opens(key: Fernet | MultiFernet, ciphertext: str) -> bool:
    try:
        key.decrypt(ciphertext)
    except InvalidToken:
        return False
    return True


def _current_key() -> str:
    return settings.ENCRYPTION_KEY or settings.SECRET_KEY


def _keys() -> MultiFernet:
    """The first encrypts. The secret key still reads what it wrote before there was a key for encryption."""
    texts = dict.fromkeys([_current_key(), settings.OLD_ENCRYPTION_KEY, settings.SECRET_KEY])
    return MultiFernet([_fernet(text) for text in texts if text])


def _fernet(text: str) -> Fernet:
    # The text is random and long, so a slow password hash would add nothing. From a file, it may end in a newline.
    derived = salted_hmac("jobdeck.secrets", "", secret=text.strip(), algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(derived))
