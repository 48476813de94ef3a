"""Lines that Jobdeck's own wrappers print for the portal. They are taken out of the job's output as it is stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import F, TextField, Value
from django.db.models.functions import Concat, Length
from django.utils import timezone

from jobs.kinds.ray_launcher import FILE_MARK, KEPT_MARK
from jobs.logs.reader import Line
from jobs.models import Attempt, Pod, SavedFile
from portal.text.terminal import without_colour

# A job can print such lines too.
MOST_FILES, MOST_CHARACTERS = 40, 2**18


@dataclass
class Asides:
    files: defaultdict[str, str] = field(default_factory=lambda: defaultdict(str))
    kept_exit_code: int | None = None

    def store(self, pod_id: int) -> None:
        """In the transaction that moves the log's cursor."""
        if not (self.files or self.kept_exit_code):
            return
        pod = Pod.objects.filter(pk=pod_id)
        if self.kept_exit_code:
            pod.filter(kept_at=None).update(kept_at=timezone.now(), kept_exit_code=self.kept_exit_code)
        # A worker cannot know how its job ended, so it always hands its files over.
        if self.files and pod.filter(attempt__outcome__in=["", Attempt.Outcome.FAILED]).exists():
            saved = SavedFile.objects.filter(pod=pod_id)
            for name, text in list(self.files.items())[:MOST_FILES]:
                if saved.count() < MOST_FILES:
                    SavedFile.objects.get_or_create(pod_id=pod_id, name=name)
                with_room = saved.alias(size=Length("text")).filter(name=name, size__lt=MOST_CHARACTERS)
                with_room.update(text=Concat(F("text"), Value(text[:MOST_CHARACTERS]), output_field=TextField()))


def separate(lines: Sequence[Line]) -> tuple[Sequence[Line], Asides]:
    asides, output = Asides(), []
    whole = "\n".join([line.text for line in lines])
    if FILE_MARK not in whole and KEPT_MARK not in whole:
        return lines, asides
    for line in lines:
        before, is_kept, code = line.text.rpartition(KEPT_MARK)
        if line.text.startswith(FILE_MARK):
            name, _, text = line.text.removeprefix(FILE_MARK).partition(" ")
            asides.files[name[:200]] += f"{without_colour(text)}\n"
        elif is_kept and code.isascii() and code.isdigit() and len(code) <= 3:
            asides.kept_exit_code = int(code)
            output += [line._replace(text=before)] if before else []  # the last line had no end
            output.append(Line(line.time, f"The command exited with code {code}. Its pod is kept.", is_note=True))
        else:
            output.append(line)
    return output, asides
