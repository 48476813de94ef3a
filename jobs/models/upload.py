from django.db import models
from django.utils import timezone

from jobdeck.text.amounts import say_count, say_memory
from portal.core.db.fields import json_field
from portal.core.models import User, random_id


class Upload(models.Model):
    """A project as its owner sent it, or the part of one that a job gets. Only the latter is ever run."""

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    owner = models.ForeignKey(User, models.PROTECT, related_name="uploads")
    name = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    # The job's working_dir or context. None for a project, and blank where it was not recorded.
    packed_for = models.TextField(null=True, db_default="")  # noqa: DJ001
    wrapper = models.TextField(db_default="")  # the one folder around a project, which may have to come off
    # The file in the file store that lists its members. Blank while it is in `UploadPart`s, and once it has expired.
    index = models.CharField(max_length=200, db_default="", default="")
    size = models.BigIntegerField()  # as it is stored
    content_size = models.BigIntegerField()
    file_names: list[str] = json_field()
    uploaded_at = models.DateTimeField(default=timezone.now)
    is_expired = models.BooleanField(default=False)  # its files have been removed
    is_damaged = models.BooleanField(db_default=False, default=False)  # so no new upload reuses its files

    def __str__(self) -> str:
        return self.name

    @property
    def summary(self) -> str:
        return f"{self.name}: {say_count(len(self.file_names), 'file')}, {say_memory(self.content_size)}"


class UploadFile(models.Model):
    """An upload's hold on a file in the file store. The file is discarded with the last hold on it."""

    upload = models.ForeignKey(Upload, models.PROTECT, related_name="files")
    name = models.CharField(max_length=200, db_index=True)


class UploadPart(models.Model):
    """A piece of an upload from before the file store. No new one is written."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts")
    offset = models.BigIntegerField()
    data = models.BinaryField()
