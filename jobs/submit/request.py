"""What someone asks to run. Forms and REST each make one of these, and hand it to `submitting.submit`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from django.utils.crypto import salted_hmac

from jobdeck.errors import InputError
from jobs import library
from jobs.models import Job
from jobs.spec.submission import Inputs
from portal.core.models import User


@dataclass(frozen=True)
class SubmitRequest:
    text: str
    inputs: Inputs = field(default_factory=Inputs)
    queue: str = ""
    upload: str = ""
    template: str = ""
    template_version: int | None = None
    build_upload: str = ""  # the context of its image, unless that is in `upload`
    will_upload: bool = False  # it is only asked about, and what it needs from the user's machine is yet to come
    has_templates_code: bool = False  # its uploads are those that its template carries
    secret_env: Mapping[str, str] = field(default_factory=dict, repr=False)  # as from an env file

    @classmethod
    def of(cls, job: Job, *, resume: bool = False) -> "SubmitRequest":
        """It starts afresh unless it is to `resume`. In a sweep, that means where the sweep's other jobs started."""
        of_sweep = job.source.inputs.resume if job.spec.swept and job.source.inputs else ""
        inputs = Inputs(job.given_name, job.values, job.workers, resume=job.pk if resume else of_sweep)
        return cls(job.text, inputs, job.queue.name, job.upload_id or "", job.template, job.template_version)

    def with_code(self, code: library.TemplateCode) -> "SubmitRequest":
        """An upload of the user's own takes the place of all that a template carries."""
        if not code or self.upload or self.build_upload:
            return self
        return replace(self, upload=code.upload, build_upload=code.build_upload, has_templates_code=True)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two requests that ask for the same. A template's later version is still the same request."""
        content = asdict(self) | ({"text": "", "template_version": None} if self.template else {})
        content |= {"upload": "", "build_upload": ""} if content.pop("has_templates_code") else {}
        optional = ("after", "resume")  # stored fingerprints are without them
        content["inputs"] = {key: value for key, value in content["inputs"].items() if value or key not in optional}
        if secrets := content.pop("secret_env"):  # with a key, or the stored hash would let someone try out values
            as_text = json.dumps(secrets, sort_keys=True)
            content["secret_env"] = salted_hmac("jobdeck.secret-env", as_text, algorithm="sha256").hexdigest()
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def from_template(reference: str, request: SubmitRequest, *, actor: User) -> SubmitRequest:
    """The request, with that template as its text."""
    entry = library.find(library.Kind.TEMPLATE, reference, actor)
    if entry is None:
        names = ", ".join(each.name for each in library.entries(library.Kind.TEMPLATE, actor))
        raise InputError(f"There is no template “{reference}”. There are: {names}.", "template")
    inputs = request.inputs
    if not inputs.name and not entry.own_name:
        inputs = replace(inputs, name=entry.name)
    request = replace(request, text=entry.text, inputs=inputs, template=entry.name, template_version=entry.version)
    return request.with_code(entry.code)
