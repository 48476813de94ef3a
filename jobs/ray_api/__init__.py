"""Ray's Jobs API, so that Ray's own client can submit and follow jobs. In the order of a submit:

1. `views` has the routes. `packages` stores the code that the client sends first.
2. `job_file` writes the request as a job file, and `driver_size` checks what it asks for its driver.
3. `actions` submits that file as any other is submitted.
4. `details` tells of the job in Ray's words. `output` has its log as text, which `tail` sends as it grows.
5. `exit_status` keeps `ray job submit` from exiting with 0 when the job has not succeeded.
"""
