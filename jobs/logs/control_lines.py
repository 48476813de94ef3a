"""Lines that Jobdeck's own wrappers print for the portal. They are taken out of the job's output as it is stored.

Lines that warn of trouble stay there, and are noted as events.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import F, TextField, Value
from django.db.models.functions import Concat, Length
from django.utils import timezone

from jobdeck.text.colour import without_colour
from jobs.diagnosis import log_warnings
from jobs.kinds.ray_launcher import FILE_MARK, KEPT_MARK
from jobs.logs.parser import LogLine
from jobs.models import Attempt, Event, Pod, SavedFile

# A job can print such lines too.
MOST_FILES, MOST_CHARACTERS = 40, 2**18


@dataclass
class ControlLines:
    files: defaultdict[str, str] = field(default_factory=lambda: defaultdict(str))
    kept_exit_code: int | None = None
    warnings: dict[str, list[str]] = field(default_factory=dict)

    def store(self, attempt_id: int, pod_id: int) -> None:
        """In the transaction that moves the log's cursor."""
        for reason, lines in self.warnings.items():
            event = {"attempt_id": attempt_id, "uid": reason, "reason": reason}
            if not Event.objects.filter(**event).update(count=F("count") + len(lines), at=timezone.now()):
                Event.objects.create(**event, message=lines[0], count=len(lines), is_warning=True)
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


def separate(lines: Sequence[LogLine]) -> tuple[Sequence[LogLine], ControlLines]:
    texts = [line.text for line in lines if not line.is_drawing]
    control_lines, output, whole = ControlLines(warnings=log_warnings.find(texts)), [], "\n".join(texts)
    if FILE_MARK not in whole and KEPT_MARK not in whole:
        return lines, control_lines
    for line in lines:
        before, is_kept, code = line.text.rpartition(KEPT_MARK)
        if line.is_drawing:
            output.append(line)
        elif line.text.startswith(FILE_MARK):
            name, _, text = line.text.removeprefix(FILE_MARK).partition(" ")
            control_lines.files[name[:200]] += f"{without_colour(text)}\n"
        elif is_kept and code.isascii() and code.isdigit() and len(code) <= 3:
            control_lines.kept_exit_code = int(code)
            output += [line._replace(text=before)] if before else []  # the last line had no end
            output.append(LogLine(line.time, f"The command exited with code {code}. Its pod is kept.", is_note=True))
        else:
            output.append(line)
    return output, control_lines
