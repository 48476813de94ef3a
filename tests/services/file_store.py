"""The places of the file store. Without one of these fixtures, a test's files are in the database."""

from pathlib import Path

import pytest
from django.conf import settings as django_settings

from portal.core.files import s3_address, storages, store
from portal.core.files.storages import Place


def read_file(name):
    store._recent.cache_clear()
    return b"".join(store.read(name, 0, store.size_of(name)))


def keys_in_folder():
    root = Path(django_settings.DATA_DIR, "files")
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def keys_in_bucket(s3):
    prefix = s3_address.parse(django_settings.S3_URL).prefix
    listed = s3.client.list_objects_v2(Bucket=s3.bucket, Prefix=prefix).get("Contents", [])
    return {each["Key"].removeprefix(prefix) for each in listed}


def break_folder():
    """Returns the function that mends it. Permissions would not stop root."""
    root = Path(django_settings.DATA_DIR, "files")
    root.mkdir(parents=True, exist_ok=True)
    aside = root.rename(root.with_name("aside"))
    root.touch()
    store._recent.cache_clear()
    return lambda: (root.unlink(), aside.rename(root))


@pytest.fixture
def use_folder(monkeypatch):
    """From its call on, new parts go to the data folder, unless S3 is set."""

    def place():
        return Place.S3 if django_settings.S3_URL else Place.FOLDER

    return lambda: monkeypatch.setattr(storages, "current_place", place)


@pytest.fixture
def in_folder(use_folder):
    use_folder()


@pytest.fixture
def in_s3(s3, settings):
    settings.S3_URL = s3.new_url()


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(store, "PART_BYTES", 4)
