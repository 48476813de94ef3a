from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    fix: str = ""
    permanent: bool = False  # another attempt would end the same way
    pod: str = ""  # the name of the one whose log tells more
    evidence: str = ""  # in the words of the cluster, or of the job's own log

    def public(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "fix": self.fix, "evidence": self.evidence}


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
