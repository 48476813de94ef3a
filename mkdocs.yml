# `make docs` builds the manual as a site, with Zensical. The portal serves the same pages, with `nav` as its menu.
site_name: Jobdeck
site_dir: build/site
extra_css: [site.css]

theme:
  font: false  # it would come from another host
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: indigo}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo}

# Pages keep to tables and fenced code, which the portal and GitHub show too.
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences

nav:
  - Start here:
      - index.md
      - tutorials/first-job.md
      - tutorials/first-departments.md
      - concepts.md
  - For developers:
      - developers/submitting.md
      - developers/code.md
      - developers/secrets.md
      - developers/python.md
      - developers/kinds.md
      - developers/autoscaling.md
      - developers/ray-client.md
      - developers/waiting.md
      - developers/following.md
      - developers/metrics.md
      - developers/outputs.md
      - developers/debugging.md
      - developers/terminals-and-ports.md
      - developers/workspaces.md
      - developers/checkpoints.md
      - developers/disruptions.md
      - developers/job-sets.md
      - developers/pipelines.md
      - developers/schedules.md
      - developers/templates.md
      - developers/team.md
      - developers/builds.md
      - developers/manifests.md
  - For operators:
      - operators/one-process.md
      - operators/deploying.md
      - operators/first-day.md
      - operators/files.md
      - operators/clusters.md
      - operators/people.md
      - operators/departments.md
      - operators/what-if.md
      - operators/pod-profiles.md
      - operators/namespaces.md
      - operators/machines.md
      - operators/builds.md
      - operators/workspaces.md
      - operators/costs.md
      - operators/waste.md
      - operators/notices.md
      - operators/monitoring.md
      - operators/backups.md
      - operators/encryption.md
      - operators/security.md
  - Coming from another system:
      - coming-from/anyscale.md
      - coming-from/arnold.md
      - coming-from/armada.md
      - coming-from/skypilot.md
      - coming-from/kueue.md
  - Reference:
      - reference/cli.md
      - reference/api.md
      - reference/job-file.md
      - reference/templates.md
      - reference/manifests.md
      - reference/findings.md
      - reference/admission.md
      - reference/quota-files.md
      - reference/machines.md
      - reference/permissions.md
      - reference/settings.md
      - reference/chart.md
      - reference/limits.md
      - reference/performance.md
      - reference/compatibility.md
  - For contributors:
      - contributors/architecture.md
      - contributors/testing.md
