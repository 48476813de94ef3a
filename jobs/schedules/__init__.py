"""Schedules: a stored request, which is submitted at each time of a cron line.

- `actions` creates, changes, pauses and deletes one. `requests` checks what it is to submit, and `rights` says who may.
- `upkeep` is the periodic work. It turns each due time into a run.
- `starting` submits a run's jobs, and `runs` follows them to the run's outcome. `notices` tells of trouble.
"""
