from django.db import models
from django.utils import timezone

from portal.core.models import User, random_id
from portal.text.quantities import say_count, say_memory


class Upload(models.Model):
    """A working directory, as a .tar.gz."""

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    owner = models.ForeignKey(User, models.PROTECT, related_name="uploads")
    name = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    size = models.BigIntegerField()
    content_size = models.BigIntegerField()
    file_names = models.JSONField()
    uploaded_at = models.DateTimeField(default=timezone.now)
    is_expired = models.BooleanField(default=False)  # its parts have been removed

    def __str__(self) -> str:
        return self.name

    @property
    def summary(self) -> str:
        return f"{self.name}: {say_count(len(self.file_names), 'file')}, {say_memory(self.content_size)}"


class UploadPart(models.Model):
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts")
    offset = models.BigIntegerField()
    data = models.BinaryField()
