"""Progress bars of Ray's tasks and actors. Ray passes each redraw on to the driver as a line of its own."""

import re

from jobdeck.text.colour import without_colour

MOST_SENDERS = 64

# As in “(train pid=123, ip=10.0.0.7) ”.
_SENDER = re.compile(r"\([^\r]{0,200}?\b(pid=\d+(?:, ip=[\w.:]+)?)\) (\r?)")

Drawings = dict[str, str]  # the latest of each process, which the log has yet to keep


def take_line(drawings: Drawings, line: str, shown: str) -> tuple[list[str], bool]:
    """The drawings that have turned out to be their bars' last, and whether this line is a drawing.

    It updates `drawings`. `shown` is the line as a terminal would show it.
    """
    found = _SENDER.match(without_colour(line[:400]))
    sender, is_drawing = (found[1], bool(found[2])) if found else ("", False)
    if not is_drawing:
        over = [each for each, text in drawings.items() if each == sender or _is_full(text)]
    elif sender in drawings:
        over = [sender] * (_is_full(drawings[sender]) and not _is_full(shown))
    else:
        over = sorted(drawings, key=lambda each: not _is_full(drawings[each]))[: len(drawings) >= MOST_SENDERS]
    last = [drawings.pop(each) for each in over]
    if is_drawing:
        drawings[sender] = shown
    return last, is_drawing


def _is_full(drawing: str) -> bool:
    return "100%|" in drawing
