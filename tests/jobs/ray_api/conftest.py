import io
import zipfile

import pytest

from jobs.models import Job
from quotas.departments import actions
from tests.helpers import RAY_IMAGE, api_of


class RayClient:
    """The requests that Ray's client makes."""

    def __init__(self, user, address="research"):
        self.http, self.api = api_of(user), f"/ray/{address}/api"

    def get(self, path):
        return self.http.get(f"{self.api}/{path}")

    def post(self, entrypoint="python main.py", **fields):
        return self.http.post(f"{self.api}/jobs/", {"entrypoint": entrypoint, **fields}, "application/json")

    def submit(self, *arguments, **fields):
        response = self.post(*arguments, **fields)
        assert response.status_code == 200, response.text
        return Job.objects.get(pk=self.info(response.json()["submission_id"])["job_id"])

    def refusal(self, *arguments, **fields):
        count, response = Job.objects.count(), self.post(*arguments, **fields)
        assert (response.status_code, response["Content-Type"]) == (400, "text/plain; charset=utf-8")
        assert Job.objects.count() == count
        return response.text

    def info(self, name):
        return self.get(f"jobs/{name}").json()

    def put(self, name, data):
        return self.http.put(f"{self.api}/packages/gcs/{name}", data, content_type="")

    def upload(self, name, files):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as zipped:
            for path, text in files.items():
                zipped.writestr(path, text)
        assert self.put(name, archive.getvalue()).status_code == 200
        return f"gcs://{name}"


@pytest.fixture
def ray(developer, research, operator, cluster):
    actions.change_department(research, pod_profile={"default_image": RAY_IMAGE}, actor=operator)
    return RayClient(developer)


@pytest.fixture
def teammate(ray, research, operator, django_user_model):
    user = django_user_model.objects.create_user("teammate")
    actions.change_department(research, members={"developer": "member", "teammate": "member"}, actor=operator)
    return RayClient(user)
