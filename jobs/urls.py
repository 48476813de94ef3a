from django.urls import path

from jobs.views import clusters, department, job, library, listing, machines, submit, trial

urlpatterns = [
    path("", listing.job_list, name="job-list"),
    path("new/", submit.template_gallery, name="job-new"),
    path("new/file/", submit.from_file, name="job-from-file"),
    path("new/template/<slug:name>/", submit.from_template, name="job-from-template"),
    path("settings/templates/", library.item_list, name="library"),
    path("settings/templates/new/", library.edit, name="library-new"),
    path("settings/templates/<slug:name>/edit/", library.edit, name="library-edit"),
    path("settings/templates/<slug:name>/archive/", library.archive, name="library-archive"),
    path("settings/departments/<department:name>/test/", trial.test_job, name="department-test"),
    path("quotas/<department:name>/", department.department, name="department"),
    path("clusters/", clusters.cluster_list, name="cluster-list"),
    path("clusters/<slug:name>/", clusters.cluster_page, name="cluster"),
    path("clusters/<slug:name>/machines/", machines.edit, name="cluster-machines"),
    path("clusters/<slug:name>/catalogue.csv", machines.download, name="cluster-catalogue"),
    path("jobs/<slug:job_id>/", job.job_page, name="job"),
    path("jobs/<slug:job_id>/attempts/<int:number>/config/", job.job_config, name="job-config"),
    path("jobs/<slug:job_id>/cancel/", job.cancel, name="job-cancel"),
    path("jobs/<slug:job_id>/release/", job.release, name="job-release"),
    path("jobs/<slug:job_id>/run-again/", job.run_again, name="job-run-again"),
]
