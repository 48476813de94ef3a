"""From a file, a template, a dict or a command to the body of a request, with its code uploaded.

The portal reads the job and says which paths it names. They are checked and packed here.
"""

import io
import logging
import os
import re
import secrets
import shlex
import string
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypedDict
from urllib.parse import quote

from jobdeck.errors import InputError, PortalUnreachable, Problem, SubmitUnconfirmed
from jobdeck.handles import JobHandle, JobList
from jobdeck.rest import RestApi, to_json
from jobdeck.text import files, secret_rules
from jobdeck.text.amounts import say_memory

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from jobdeck.uploads.upload_plan import UploadPlan

logger = logging.getLogger(__name__)

COMMAND_TEMPLATE = "python"

# A file's path, an open file, or the keys of one job or of several.
JobSource = str | os.PathLike[str] | IO[bytes] | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class SubmitOptions(TypedDict, total=False):
    """As those of `jobdeck submit`."""

    template: str | None
    text: str | None  # the content of a job file
    command: str | Sequence[object] | None  # a line for the shell, or a program and its arguments
    working_dir: str | os.PathLike[str] | None
    env_file: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    secret_env: Mapping[str, str]  # as the lines of an env file, and in place of those of the same name
    values: Mapping[str, Any]
    sweep: Mapping[str, str | Collection[Any]]
    workers: Mapping[str, int]
    name: str
    queue: str
    job_set: str
    cluster: str
    priority: int | None
    after: str | JobHandle | Iterable[str | JobHandle]
    resume: str | JobHandle | None  # the job whose checkpoint it starts from


def request_body(api: RestApi, job: JobSource | None = None, **options: "Unpack[SubmitOptions]") -> dict[str, Any]:
    """Read the job and upload its code. The result is what `POST jobs/` takes."""
    return SubmitDraft(api, job, is_typed=False, **options).upload()


class SubmitDraft:
    """The steps of `request_body`, for a caller who has something to ask between them."""

    def __init__(
        self, api: RestApi, job: JobSource | None = None, *, is_typed: bool = True, **options: "Unpack[SubmitOptions]"
    ) -> None:
        """Unless a command `is_typed`, nobody chose the current folder, and a file's paths start only beside it."""
        from jobdeck.uploads.packing import command_bases  # slow to import, and the other commands do without
        from jobdeck.uploads.upload_plan import UploadPlan

        if unknown := options.keys() - SubmitOptions.__annotations__.keys():
            raise TypeError(
                f"There is no option {min(unknown)}. There are: {', '.join(SubmitOptions.__annotations__)}."
            )
        command, working_dir = options.pop("command", None), options.pop("working_dir", None)
        after = options.pop("after", ())
        if isinstance(resumed := options.get("resume"), JobHandle):
            options["resume"] = resumed.id
        from_files, env_files = _read_env_files(options.pop("env_file", None) or [])
        self._secret_env = from_files | dict(options.get("secret_env") or {})
        if not all(isinstance(each, str) for pair in self._secret_env.items() for each in pair):
            raise InputError("Its names and values must be text.", "secret_env")
        secret_rules.check_variables(self._secret_env)
        options["secret_env"] = dict.fromkeys(self._secret_env, "")  # only the submit itself needs the values
        self._api, self._is_previewed = api, False
        self.body: dict[str, Any] = {key: value for key, value in options.items() if value not in (None, "", {})}
        if (job is not None) + ("text" in self.body) + bool(command or "template" in self.body) != 1:
            raise InputError("Give either a job file, or a template, a command or both.")
        folder = Path()
        if job is not None:
            self.body["text"], folder = _read(job)
        if command:
            self.body |= _running(api, command, self.body)
        needs = api.retrying(api.post, "jobs/needs/", self.body)
        self.menu: dict[str, int] = needs["menu"]  # the most of each group, if someone has to choose among them
        bases = command_bases(folder) if is_typed else [folder]
        if not needs.get("has_code"):
            self._plan = UploadPlan(needs["jobs"], bases, Path(working_dir) if working_dir else None, env_files)
        elif working_dir:
            self._plan = UploadPlan.of_project(needs["jobs"], Path(working_dir), env_files)
        else:
            logger.info("The template carries its code, so nothing is uploaded from here.")
            self._plan = UploadPlan([], [], None)
        self._plan.refuse_paths_outside(_own_words(self.body))
        if waits_for := [after] if isinstance(after, str | JobHandle) else list(after or ()):
            self.body["after"] = [each.id if isinstance(each, JobHandle) else each for each in waits_for]

    def preview(self) -> dict[str, Any]:
        """The answer of `POST jobs/preview/`. Nothing is uploaded."""
        preview = self._api.retrying(self._api.post, "jobs/preview/", self.body | {"will_upload": True})
        self._is_previewed = True
        return dict(preview)

    def tell_uploads(self) -> None:
        for field, packed in self._plan.pack().items():
            _tell("Would upload", field, packed.summary, packed.left_out)

    def upload(self) -> dict[str, Any]:
        """Returns the whole body."""
        if not (self._plan.is_empty or self._is_previewed):
            self.preview()  # a refusal comes before a long upload
        return (
            self.body
            | send_uploads(self._api, self._plan)
            | ({"secret_env": self._secret_env} if self._secret_env else {})
        )


def send_uploads(api: RestApi, plan: "UploadPlan") -> dict[str, str]:
    """The ids of the uploads, by the field of a request that names each."""
    from jobdeck.uploads import uploading

    uploads = {}
    for field, packed in plan.pack().items():
        uploads[field], size = uploading.upload(api, packed)
        _tell("Uploaded", field, f"{packed.summary} ({say_memory(size)} sent)", packed.left_out)
    return uploads


def send(api: RestApi, body: Mapping[str, Any], key: str | None = None, route: str = "jobs/") -> JobList:
    """Tries again when the answer is lost. The key keeps that from making the jobs a second time."""
    key = key or secrets.token_hex(16)
    headers = {"Idempotency-Key": quote(key, safe=string.punctuation + " ")}
    try:
        jobs = api.retrying(api.call, "POST", route, body, headers)["jobs"]
    except PortalUnreachable as error:
        how = f"It may have been submitted. To be sure of getting it once, repeat it with the idempotency key {key}"
        raise SubmitUnconfirmed(f"{error} {how}", key) from None
    for warning in dict.fromkeys(warning for job in jobs for warning in job["warnings"]):
        logger.warning("Warning: %s", warning)
    return JobList(JobHandle(api, job) for job in jobs)


def _read(job: JobSource) -> tuple[str, Path]:
    """Its text, and the folder that it is in."""
    if isinstance(job, str | os.PathLike):
        if "\n" in str(job):
            raise InputError("This is no path. Give the content of a job file as text=…")
        try:
            with Path(job).expanduser().open("rb") as file:
                return _read(file)
        except OSError as error:
            raise InputError(f"{job} cannot be read: {error.strerror}.") from None
    if isinstance(job, Mapping | Sequence):
        documents: Sequence[Any] = [job] if isinstance(job, Mapping) else job
        return "\n---\n".join(to_json(dict(each), ensure_ascii=False) for each in documents), Path()
    return files.read_text(job), Path(str(getattr(job, "name", ""))).parent


def _read_env_files(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
) -> tuple[dict[str, str], list[bytes]]:
    """Their variables, of which later ones win, and their contents."""
    variables, contents = dict[str, str](), []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        from jobdeck.text import env_files  # slow to import, and most submits do without

        try:
            with Path(path).expanduser().open("rb") as file:
                content = file.read(files.MAX_BYTES + 1)
            found = env_files.read_variables(files.read_text(io.BytesIO(content)))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        except InputError as error:
            raise InputError.of(*(Problem(f"{path}: {each}") for each in error.problems)) from None
        if not found:
            logger.warning("Warning: %s sets no variable.", path)
            continue
        if own := [name for name in found if name.startswith(secret_rules.RESERVED_PREFIX)]:  # as a token for Jobdeck
            logger.warning("Warning: The job does not get %s from %s: such names are Jobdeck's.", ", ".join(own), path)
        variables |= {name: value for name, value in found.items() if name not in own}
        contents.append(content)
    return variables, contents


def _running(api: RestApi, command: str | Sequence[object], body: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that make a template run this command."""
    line = command if isinstance(command, str) else shlex.join(map(str, command))
    template, given = body.get("template", COMMAND_TEMPLATE), body.get("values", {})
    parameters = api.retrying(api.get, f"templates/{quote(template, safe='')}/")["parameters"]
    name = next((each for each in ("entrypoint", "command") if each in parameters), None)
    if name is None:
        raise InputError(f"The template {template} has no parameter entrypoint or command to take a command.")
    if name in given or name in body.get("sweep", {}):
        raise InputError(f"The command and the value of {name} mean the same. Give only one.")
    # A sample script would collide with the user's own main.py.
    no_sample = {"script": ""} if parameters.get("script", {}).get("type") == "file" else {}
    title = body.get("name") or " ".join(line.split())[:60].strip()
    return {"template": template, "name": title, "values": {**no_sample, **given, name: line}}


def _own_words(body: Mapping[str, Any]) -> str | None:
    """All that the user wrote, with the values filled in. None for a template, which someone else wrote."""
    if "text" not in body:
        return None
    values = {name: str(value) for name, value in body.get("values", {}).items()}
    placeholder = r"""\$\{(\w+)\}|\{\{ *env\[["'](\w+)["']\] *\}\}"""
    filled = re.sub(placeholder, lambda found: values.get(found[1] or found[2], found[0]), body["text"])
    return "\n".join([filled, *values.values(), to_json(body.get("sweep", {}), ensure_ascii=False)])


def _tell(verb: str, field: str, summary: str, left_out: str) -> None:
    logger.info("%s %s%s", verb, "the build context " * (field == "build_upload"), summary)
    if left_out:
        logger.info("%s", left_out)
