from django.urls import path

from jobs.views import job, listing, submit

urlpatterns = [
    path("", listing.job_list, name="job-list"),
    path("new/", submit.template_gallery, name="job-new"),
    path("new/file/", submit.from_file, name="job-from-file"),
    path("new/template/<slug:name>/", submit.from_template, name="job-from-template"),
    path("jobs/<slug:job_id>/", job.job_page, name="job"),
    path("jobs/<slug:job_id>/attempts/<int:number>/config/", job.job_config, name="job-config"),
    path("jobs/<slug:job_id>/cancel/", job.cancel, name="job-cancel"),
    path("jobs/<slug:job_id>/run-again/", job.run_again, name="job-run-again"),
]
