"""What a job says while it waits for others, and when that was in vain."""

from collections.abc import Sequence

from jobs.diagnosis.finding import Finding
from jobs.spec.model import Condition

MOST_NAMED = 3
VERBS: dict[Condition, str] = {"succeeded": "succeed", "ended": "end", "failed": "fail"}


def say_waiting(awaited: Sequence[tuple[str, Condition]]) -> str:
    parts = []
    for condition, verb in VERBS.items():
        if names := [name for name, each in awaited if each == condition]:
            shown = (
                names if len(names) <= MOST_NAMED + 1 else [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED:,} more"]
            )
            last = " or " if condition == "failed" else " and "
            parts.append(f"{last.join(filter(None, [', '.join(shown[:-1]), shown[-1]]))} to {verb}")
    return f"Waiting for {', and for '.join(parts)}."


def impossible(name: str, culprit: str, how: str) -> Finding:
    """`culprit` is the job of that name which did not succeed, and `how` what became of it."""
    message = (
        f"It could never start: it waited for {name} to succeed, but {'that' if culprit == name else culprit} {how}."
    )
    return Finding("dependency-failed", message, "Retry the job that did not succeed.", True)


def not_needed(name: str, condition: Condition) -> Finding:
    why = "it runs only after a failure, and there was none"
    why = why if condition == "failed" else f"it follows {name}, which was not needed either"
    return Finding("not-needed", f"It was not needed: {why}.", permanent=True)


def inputs_removed(name: str) -> Finding:
    message = f"It needs the outputs of {name}, and those have been removed because of their age."
    return Finding("inputs-missing", message, "Submit the earlier job again, or leave it out of inputs.", True)


def inputs_refused(pod: str, complaint: str) -> Finding:
    message = f"Pod {pod} could not unpack the outputs of the jobs before it."
    fix = "The image must have tar, and the pod's disk needs room for them. The key inputs can leave some out."
    return Finding("inputs-missing", message, fix, evidence=complaint)
