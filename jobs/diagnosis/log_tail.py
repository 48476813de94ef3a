"""What an exit code and the end of a log show of a failure. tests/jobs/diagnosis/corpus holds these rules to real logs.

An error counts only if it is the last thing that was said: a program goes on after those that it survives.
"""

import re
from collections.abc import Sequence

from jobs.diagnosis import tracebacks
from jobs.diagnosis.finding import Finding

UNKNOWN = "Jobdeck cannot tell why from the end of its log."
SHOWN_LINES, SHOWN_WIDTH = 12, 400

_IN_NATIVE_CODE = "That happens in compiled code, often a library's. PYTHONFAULTHANDLER=1 makes Python say where."
_SIGNALS = {  # by Linux's numbers
    4: ("an illegal instruction (SIGILL)", "A library may have been built for a newer CPU than the node has."),
    6: ("an abort (SIGABRT)", _IN_NATIVE_CODE),
    7: ("a bus error (SIGBUS)", "Shared memory may be full, or a mapped file was cut short."),
    8: ("an arithmetic error (SIGFPE)", _IN_NATIVE_CODE),
    9: ("SIGKILL", "The kernel does that when memory runs out, but so can any process."),
    11: ("a segmentation fault (SIGSEGV)", _IN_NATIVE_CODE),
    13: ("a closed pipe (SIGPIPE)", "A command such as head stopped reading before its input had ended."),
}
_SIGABRT = 6
_TOO_LARGE_FOR_RAY = re.compile(r"ray\.\S{1,99} exceed(s|ed) maximum protobuf size")
# What other processes print meanwhile, and what follows an error without adding to it.
_NOISE = re.compile(
    r"\([^()]{,200}(pid=\d+|raylet)\b|wandb:( |$)|(\[rank\d+\]:)?\[[WI]\d{4} |make(\[\d+\])?: (\*\*\*|Leaving)"
    r"|\S+:\d+: \w*Warning: |ResourceWarning: |  warnings\.warn\(|\s+\+-+$|\s+at \S|\s+\.\.\. \d+ more$|Node\.js v\d"
    r"|\S+: line \d+: +\d+ (Aborted|Segmentation fault|Killed)|\S*env: use -\[v\]S|'$|set: usage: "
)
_SHELL = r"(?:\S+: (?:line )?\d+|\S*sh): "
_NO_FILE = "No such file or directory"
_NOT_FOUND = re.compile(
    rf"(?:{_SHELL}(?:exec: )?|\S*env: (?:can't execute )?)['‘]?([^\s:'’]+)['’]?: (?:(?:command )?not found|{_NO_FILE})"  # noqa: RUF001
)
# Some programs escape the carriage return. Where it is printed, the stored line is only what came after it.
_CARRIAGE_RETURN = re.compile(rf"\\r['’]|^'?: ((command )?not found|{_NO_FILE}|invalid option( name)?)$")  # noqa: RUF001
_CRLF = "Windows line ends (CRLF)"
_NO_INTERPRETER = re.compile(rf"{_SHELL}(\S+): (?:cannot execute: required file not found|.*bad interpreter.*)")
_ERROR = re.compile(
    r"(\b(FATAL|CRITICAL|ERROR)\b|(\b(error|fatal|panic)|Fatal|Error|Exception)(: (?![-\d.e%]+(\s|,|$))|\]))"
    r"|^\S+: (-c: )?(line )?\d+: |^ +what\(\): |Assertion .* failed"
)
# The system's words, after which a tool exits with 1 or 2. Any other code is that of a later command.
_SYSTEM_ERROR = re.compile(
    rf"{_NO_FILE}|Permission denied|No space left|Connection refused|Read-only file system|(Is|Not) a directory"
)
_CAN_GIVE_127 = re.compile(rf"^{_SHELL}|error while loading shared libraries|symbol lookup error")
# A warning, or a command that is usual in a trap and runs after the real failure.
_BESIDE_THE_POINT = re.compile(r"\b(WARN(ING)?|INFO|DEBUG)\b|[Ww]arning:|(^|: )(rm|rmdir|kill|umount): ")


def read(exit_code: int, log: Sequence[str]) -> Finding:
    """Its message follows the one that gives the exit code, and is blank when the cause is not known."""
    if flood := next(filter(_TOO_LARGE_FOR_RAY.search, log), None):
        fix = "Give each task a batch of items, keep fewer tasks pending with ray.wait, and pass large data by ray.put."
        return Finding(
            "ray-task-flood", "One of Ray's messages passed its limit of 2 GB.", fix, evidence=excerpt([flood])
        )
    exit_code, said = tracebacks.under_torchrun(exit_code, _filled(log))
    lines = tracebacks.without_harmless([line for line in said if not _NOISE.match(line)])
    end, traceback, evidence = lines[-1] if lines else "", tracebacks.last(lines), excerpt(said)
    is_exception = traceback is not None and traceback.exception == len(lines) - 1
    is_error = not is_exception and _explains(exit_code, end)
    quoted = f"Its log ends with “{shortened(end.strip(' |'))}”." if is_error else ""

    if (number := exit_code - 128) in _SIGNALS:
        what, fix = _SIGNALS[number]
        message = f"It was ended by {what}. {quoted if number == _SIGABRT else ''}"
        return Finding("failed", message.strip(), fix, evidence=evidence)
    if traceback and exit_code == 1 and not is_error and (words := tracebacks.message(lines, traceback)):
        evidence = excerpt(lines[traceback.start : traceback.exception + len(words)])
        return Finding("failed", shortened(" ".join(" ".join(words).split())), evidence=evidence)
    if not is_exception and (of_shell := _of_shell(exit_code, end)):
        return of_shell
    if quoted:
        is_not_executable = exit_code == 126 and end.endswith("Permission denied")
        fix = "Make it executable with chmod +x, or name its interpreter before it." if is_not_executable else ""
        return Finding("failed", quoted, fix, evidence=evidence)

    hint = " Code 127 usually means that a command was not found." if exit_code == 127 else ""
    if traceback and len(lines) - traceback.exception <= 2 * SHOWN_LINES:
        hint = f" Its last traceback may or may not be the reason: {shortened(lines[traceback.exception])}"
    return Finding("failed", "", UNKNOWN + hint, evidence=evidence)


def _explains(exit_code: int, line: str) -> bool:
    if _BESIDE_THE_POINT.search(line):
        return False
    if exit_code == 127:
        return bool(_CAN_GIVE_127.search(line))
    return bool(_ERROR.search(line) or (exit_code in (1, 2) and _SYSTEM_ERROR.search(line)))


def _of_shell(exit_code: int, line: str) -> Finding | None:
    evidence, code = excerpt([line]), "command-not-found" if exit_code == 127 else "failed"
    if (exit_code in (2, 126, 127) or re.match(_SHELL, line)) and _CARRIAGE_RETURN.search(line):
        return Finding(code, f"A script has {_CRLF}.", "Save it with LF, or run dos2unix on it.", evidence=evidence)
    if exit_code in (126, 127) and (script := _NO_INTERPRETER.fullmatch(line)):
        message = f"The interpreter that {shortened(script[1])} names after #! was not found."
        return Finding(code, message, f"Either it is not installed, or the script has {_CRLF}.", evidence=evidence)
    if exit_code == 127 and (name := missing_command(line)):
        fix = "Check its spelling, and that it is installed."
        if "/" in name:  # dash says the same of a script's interpreter
            fix = f"Check its path. If it is there, it names a missing interpreter after #!, or has {_CRLF}."
        return Finding(code, f"The command {name} was not found.", fix, evidence=evidence)
    return None


def missing_command(line: str) -> str:
    """Blank unless a shell says in this line that it has not found one."""
    return shortened(found[1]) if (found := _NOT_FOUND.fullmatch(line)) else ""


def excerpt(lines: Sequence[str]) -> str:
    return "\n".join(map(shortened, _filled(lines)[-SHOWN_LINES:]))


def shortened(text: str) -> str:
    """At the end of a word, unless that would leave little."""
    if len(text) <= SHOWN_WIDTH:
        return text
    space = text.rfind(" ", SHOWN_WIDTH // 2, SHOWN_WIDTH)
    return f"{text[: space + 1 if space > 0 else SHOWN_WIDTH]}…"


def _filled(lines: Sequence[str]) -> list[str]:
    return [line.rstrip() for line in lines if line.strip()]
