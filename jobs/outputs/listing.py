"""An attempt's outputs as one folder. Where several pods have left files, each has a folder of its own in it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from django.conf import settings
from django.http import Http404

from jobs.kinds.base import keyed_groups, pod_label
from jobs.models import Attempt, Job, Output, OutputFile
from jobs.outputs import records

MOST_PROBLEMS = 10


@dataclass(frozen=True)
class ListedFile:
    path: str
    size: int
    sha256: str
    is_executable: bool
    stored_name: str
    offset: int  # in what is stored under that name


@dataclass
class ListedFolder:
    path: str
    size: int = 0
    file_count: int = 0


def default_attempt(job: Job) -> int | None:
    """The latest, unless it ended before it ran: a job that is cancelled after an eviction has its outputs earlier."""
    never_ran = job.attempts.filter(started_at=None, state=Attempt.State.ENDED)
    return job.attempts.exclude(pk__in=never_ran).values_list("number", flat=True).last()


class Listing:
    def __init__(self, attempt: Attempt, *, is_for_program: bool = False) -> None:
        """A program needs a file's path not to depend on whether other pods have left files too."""
        self.attempt, self._is_for_program = attempt, is_for_program
        self._outputs = list(attempt.outputs.select_related("pod").order_by("pod__group", "pod__index", "-pod_id"))

    @cached_property
    def files(self) -> list[ListedFile]:
        """Those that are stored and checked, in the order in which they are stored."""
        owners = {each.pk: (each.stored_name, self._prefixes.get(each.pk, "")) for each in self._outputs}
        checked = OutputFile.objects.filter(output__in=self._prefixes).exclude(sha256="").order_by("output", "pk")
        rows = checked.values_list("output", "path", "size", "sha256", "is_executable", "offset")
        return [
            ListedFile(owners[key][1] + path, size, sha256, is_executable, owners[key][0], offset)
            for key, path, size, sha256, is_executable, offset in rows
        ]

    @cached_property
    def _prefixes(self) -> dict[int, str]:
        """A pod that was replaced goes by its full name."""
        left_some = [each for each in self._outputs if each.is_certain and each.state != Output.State.EXPIRED]
        seen, prefixes = Counter[str](), {}
        for output in left_some:
            prefixes[output.pk] = f"{output.pod.name if seen[output.pod.label] else output.pod.label}/"
            seen[output.pod.label] += 1
        if self._is_for_program:
            spec, first = self.attempt.job.spec, pod_label(next(iter(keyed_groups(self.attempt.spec))), 0)
            are_equals = spec.kind == "batch" and spec.pod_count > 1
            return {key: "" if each == f"{first}/" and not are_equals else each for key, each in prefixes.items()}
        unknown = [each for each in self._missing if not (each.is_certain or self._may_do_without(each))]
        return prefixes if len(left_some) + len(unknown) > 1 else dict.fromkeys(prefixes, "")

    @property
    def size(self) -> int:
        return sum(each.size for each in self.files)

    @property
    def is_being_saved(self) -> bool:
        return any(each.state == Output.State.WAITING and each.pod.has_ended for each in self._outputs)

    @property
    def is_complete(self) -> bool:
        """No more will come, and none are missing."""
        return self.attempt.state == Attempt.State.ENDED and not self.problems

    @cached_property
    def problems(self) -> list[str]:
        if any(each.state == Output.State.EXPIRED for each in self._outputs):
            return [f"The outputs were removed {settings.KEEP_OUTPUTS_DAYS} days after the job ended."]
        missing = [each for each in self._missing if not self._may_do_without(each)]
        said = [records.say_missing(each) for each in sorted(missing, key=lambda each: not each.is_certain)]
        more = [f"Outputs are missing from {len(said) - MOST_PROBLEMS:,} more pods."] * (len(said) > MOST_PROBLEMS)
        return said[:MOST_PROBLEMS] + more

    @property
    def remarks(self) -> list[str]:
        why = "Links to folders or to the outside, pipes and unreadable files are not kept."
        found = [f"Left out of pod {each.pod.label}: {each.skipped}. {why}" for each in self._outputs if each.skipped]
        found += [records.say_missing(each) for each in self._missing if self._may_do_without(each)]
        return found[:MOST_PROBLEMS]

    @property
    def _missing(self) -> list[Output]:
        return [each for each in self._outputs if each.state in (Output.State.LOST, Output.State.TOO_LARGE)]

    def _may_do_without(self, output: Output) -> bool:
        """Ray has done the work of a lost worker again, and nothing shows that this one had left anything."""
        return not output.is_certain and self.attempt.outcome == Attempt.Outcome.SUCCEEDED

    @cached_property
    def earlier_attempt(self) -> int | None:
        """The last one that has files, if this one has none."""
        earlier = Attempt.objects.filter(job=self.attempt.job_id, number__lt=self.attempt.number)
        return None if self.files else earlier.filter(outputs__file_count__gt=0).values_list("number", flat=True).last()

    def find(self, path: str) -> ListedFile:
        if file := next((each for each in self.files if each.path == path), None):
            return file
        raise Http404(f"Attempt {self.attempt.number} has no output {path}.")

    def inside(self, path: str) -> tuple[list[ListedFolder], list[ListedFile]]:
        """What lies directly in a folder. Its path ends with a slash, or is blank for the top."""
        folders, files = dict[str, ListedFolder](), []
        for file in (each for each in self.files if each.path.startswith(path)):
            name, is_deeper, _ = file.path.removeprefix(path).partition("/")
            if is_deeper:
                folder = folders.setdefault(name, ListedFolder(f"{path}{name}/"))
                folder.size, folder.file_count = folder.size + file.size, folder.file_count + 1
            else:
                files.append(file)
        return list(folders.values()), files
