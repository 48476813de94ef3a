"""Workspaces: a job that serves JupyterLab, with a home folder that outlasts it.

- `actions` creates, starts, stops and deletes one. Each start is an ordinary job.
- `upkeep` is the periodic work. It takes an `inspection` of each, stops those that are `idle`, and removes volumes.
- `ssh` runs sshd in one, and `run_as_job` submits one of its folders.
"""
