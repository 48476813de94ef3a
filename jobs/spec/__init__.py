"""What a job is (`model`), and every reader of job files. `submission.read` is the way in."""
