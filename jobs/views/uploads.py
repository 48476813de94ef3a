"""What static/js/working-dir.js has to know of the job in a form, to upload just what that needs."""

from django.http import JsonResponse

from jobdeck.errors import InputError
from jobdeck.uploads import needed_paths
from jobs import library
from jobs.forms.submit import SubmitForm
from jobs.spec import template_drafts
from jobs.submit.prepare import Preparer
from jobs.uploads.packer import needs_of
from portal.core.models import User

HEADER = "X-Describe-Job"


def describe_job(form: SubmitForm, user: User) -> JsonResponse:
    """`needs` changes when the folder has to be uploaded again."""
    if not form.is_valid():
        problems = [f"{field.label}: {error}" for field in form for error in field.errors]
        return JsonResponse({"detail": problems[0]}, status=400)
    try:
        request = form.submit_request()
        jobs = [job for by_cluster in Preparer(user).read(request, most=1) for job in by_cluster.values()]
        asked = needed_paths.distinct(need for job in jobs for need in needs_of(job.spec))
    except InputError as error:
        return JsonResponse({"detail": form.describe(error.problems[0])}, status=400)
    swept = {name: value for job in jobs for name, value in job.spec.swept.items()}
    return JsonResponse({"text": request.text, "values": {**request.inputs.values, **swept}, "needs": repr(asked)})


def describe_template(text: str, user: User) -> JsonResponse:
    """The same for the editor, where a template has its default values."""
    try:
        specs = template_drafts.example_specs(text, library.read_context(user, ""))
        asked = needed_paths.distinct(need for spec in specs for need in needs_of(spec))
    except InputError as error:
        return JsonResponse({"detail": str(error.problems[0])}, status=400)
    return JsonResponse({"text": text, "values": template_drafts.with_examples(text, {}), "needs": repr(asked)})
