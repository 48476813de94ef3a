"""Where open pages hear that a job or its log changed."""


def job_topic(job_id: str) -> str:
    return f"job.{job_id}"


def log_topic(attempt_id: int) -> str:
    return f"log.{attempt_id}"


def replay_topic(replay_id: str) -> str:
    return f"replay.{replay_id}"


def notices_topic(user_id: int) -> str:
    return f"notices.{user_id}"
