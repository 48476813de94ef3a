from dataclasses import dataclass

from typing_extensions import TypedDict


class PublicFinding(TypedDict):
    """What users see of one."""

    code: str
    message: str
    fix: str
    evidence: str


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    fix: str = ""
    permanent: bool = False  # another attempt would end the same way
    pod: str = ""  # the name of the one whose log tells more
    evidence: str = ""  # in the words of the cluster, or of the job's own log
    is_eviction: bool = False  # the platform chose to end it, so it never costs a retry
    began_in: str = ""  # the name of the pod that failed first, where `pod` only reports that
    node: str = ""  # the one that the next attempt should avoid

    def public(self) -> PublicFinding:
        return {"code": self.code, "message": self.message, "fix": self.fix, "evidence": self.evidence}


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
