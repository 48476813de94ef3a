"""Outputs that could not all be kept."""

from jobs.diagnosis.finding import Finding

LOST, TOO_LARGE = "outputs-lost", "outputs-too-large"


def lost(message: str) -> Finding:
    return Finding(LOST, message, "Run the job again to make them anew.")


def too_large(message: str) -> Finding:
    fix = "Write large files to a volume, and pack many small ones into an archive."
    return Finding(TOO_LARGE, message, fix, permanent=True)
