"""Enough of the shell's grammar to put a value into a script unchanged. A script is read once, from left to right."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

_TOKEN = re.compile(
    r"""(?P<placeholder>\$\{[A-Za-z_]\w*\}|\{\{\ *env\[["'][A-Za-z_]\w*["']\]\ *\}\})
    | (?P<variable>\$[A-Za-z_]\w*)
    | (?P<case>\bcase\ +[^\s;]{1,200}\ +in\b)
    | \besac\b | \$?\(\( | \$[({'] | <<< | << | [\\'"`()}\#\n]""",
    re.ASCII | re.VERBOSE,
)
_MARKER = re.compile(r"""(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)""")
_TO_BACKTICK = re.compile(r"(?:[^`\\]|\\.)*+", re.DOTALL)
_LINE = re.compile(r".*\n?")
SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_STARTS_A_SHELL = re.compile(rf"(?<![\w.-])(?:{'|'.join(SHELLS)})(?: +-[-\w]+| +pipefail)* +-[a-z]*c[a-z]* +\Z")
_QUOTED_TEXT = {"'": re.compile(r"[^']*+"), '"': re.compile(r'(?:[^"\\]|\\.)*+', re.DOTALL)}
_MOST_NESTED = 10  # here-documents inside each other's commands


class Within(Enum):
    COMMAND = auto()
    CASE = auto()  # where a `)` closes nothing
    COMMENT = auto()  # or after a backslash: the author does not want it filled
    SINGLE_QUOTES = auto()
    DOLLAR_QUOTES = auto()  # $'...'
    DOUBLE_QUOTES = auto()
    BRACES = auto()  # ${name:-...} within double quotes or a here-document
    ARITHMETIC = auto()
    HERE_DOCUMENT = auto()
    QUOTED_HERE_DOCUMENT = auto()


_LITERAL = (Within.SINGLE_QUOTES, Within.DOLLAR_QUOTES, Within.QUOTED_HERE_DOCUMENT, Within.COMMENT)
_UNQUOTED = (Within.COMMAND, Within.CASE)
_SINGLY_QUOTED = (*_UNQUOTED, Within.SINGLE_QUOTES)  # where a value ends up in single quotes
_CLOSERS = {
    Within.COMMAND: ")",
    Within.CASE: "esac",
    Within.ARITHMETIC: ")",
    Within.COMMENT: "\n",
    Within.SINGLE_QUOTES: "'",
    Within.DOLLAR_QUOTES: "'",
    Within.DOUBLE_QUOTES: '"',
    Within.BRACES: "}",
}


@dataclass(frozen=True)
class HereDocument:
    end: str
    strips_tabs: bool
    is_quoted: bool

    def ends_at(self, line: str) -> bool:
        return (line.lstrip("\t") if self.strips_tabs else line) == self.end


@dataclass(frozen=True)
class QuotingContext:
    """Of a placeholder in a script."""

    start: int = 0
    end: int = 0
    within: Within = Within.COMMAND
    here_documents: tuple[HereDocument, ...] = ()  # all that it stands in
    in_backticks: bool = False
    follows_variable: bool = False  # as in `$HOME${name}`
    inner: "QuotingContext | None" = None  # in the script of another shell, as in `sh -c 'echo ${name}'`

    @property
    def is_expanded(self) -> bool:
        """Were it left as it is, the shell would take it for a variable."""
        return self.within not in _LITERAL

    def quote(self, value: str) -> str:
        """What to write here, so that the command gets exactly `value`."""
        value = self.inner.quote(value) if self.inner else value
        if self.within is Within.ARITHMETIC and not re.fullmatch(r"[-+]?\d+", value):
            raise ValueError("It stands in the shell's arithmetic, so its value must be a whole number.")
        if self.within is Within.BRACES and re.search(r"[^\w @%+=:,./-]", value):  # shells differ on quoting there
            raise ValueError("It stands in a quoted ${…}, where its value can only have letters, digits and @%+=:,./-")
        for document in self.here_documents:
            if any(map(document.ends_at, value.split("\n"))):
                raise ValueError(f"Its value has the line {document.end}, which would end its here-document.")
            if document.strips_tabs and re.search(r"(?m)^\t", value):
                raise ValueError("A line of its value starts with a tab, which a here-document with <<- would drop.")
        text = _quoted(value, self.within)
        if self.within in _SINGLY_QUOTED:  # within a here-document or backticks, the lines would be joined
            text = text.replace("\\\n", "\\''\n")
        text = _for_backticks(text, self.within) if self.in_backticks else text
        if self.follows_variable and self.is_expanded:
            return f"$(:){text}"  # which prints nothing, and ends the variable's name
        return text


def _quoted(value: str, within: Within) -> str:
    match within:
        case Within.COMMAND | Within.CASE:
            return shlex.quote(value)
        case Within.SINGLE_QUOTES:
            return value.replace("'", "'\"'\"'")
        case Within.DOLLAR_QUOTES:
            return re.sub(r"[\\']", r"\\\g<0>", value)
        case Within.DOUBLE_QUOTES:
            return re.sub(r'[\\$`"]', r"\\\g<0>", value)
        case Within.HERE_DOCUMENT:
            return re.sub(r"[\\$`]", r"\\\g<0>", value)
    return value


def _for_backticks(text: str, within: Within) -> str:
    quote = '"' if within is Within.DOUBLE_QUOTES else "'" if within in _SINGLY_QUOTED else ""
    text = re.sub(r"[\\`]", r"\\\g<0>", text)
    # In quoted backticks, bash's brace expansion loses track of the quotes. It does heed a backslash.
    return re.sub(r"[({]", rf"{quote}\\\g<0>{quote}", text) if quote else text


def places(script: str) -> Iterator[QuotingContext]:
    """In order. Raises ValueError where the script is too intricate to tell."""
    return _places(script, 0, len(script), QuotingContext())


def _places(script: str, position: int, end: int, outer: QuotingContext) -> Iterator[QuotingContext]:
    stack, variable_end = [outer.within], -1
    awaited: list[HereDocument] = []  # their bodies begin on the next line
    nested: dict[tuple[int, int], QuotingContext] = {}  # by where they start, and the depth of the quotes
    while match := _TOKEN.search(script, position, end):
        token, position, within = match[0], match.end(), stack[-1]
        is_escape = token == "\\" and (within not in _LITERAL or within is Within.DOLLAR_QUOTES)
        if match["placeholder"]:
            follows_variable = variable_end == match.start()
            context = nested.get((match.start(), len(stack)))
            within = Within.COMMENT if context and context.within is Within.COMMENT else within
            found_at = replace(outer, start=match.start(), end=position, within=within, inner=context)
            yield replace(found_at, follows_variable=follows_variable)
        elif is_escape:
            if (escaped := _TOKEN.match(script, position, end)) and escaped["placeholder"]:
                yield replace(outer, start=position, end=escaped.end(), within=Within.COMMENT)
                position = escaped.end() - 1
            position += 1
        elif token.lstrip("$") == _CLOSERS.get(within) and len(stack) > 1:
            stack.pop()
            position -= within is Within.COMMENT  # the line's end may also begin a here-document
        elif within in _LITERAL:
            continue
        elif match["variable"]:
            variable_end = position
        elif token == "`":
            inner = _TO_BACKTICK.match(script, position, end)
            assert inner
            found = list(
                _places(script, position, inner.end(), replace(outer, within=Within.COMMAND, in_backticks=True))
            )
            if found and "\\`" in inner[0]:
                raise ValueError("A placeholder cannot stand in backticks within backticks. Write $(…) for them.")
            yield from found
            position = inner.end() + 1
        elif token == "<<" and within in _UNQUOTED and (marker := _MARKER.match(script, position, end)):
            word = "".join(shlex.split(marker[2]))
            awaited.append(HereDocument(word, strips_tabs=bool(marker[1]), is_quoted=word != marker[2]))
            position = marker.end()
        elif token == "\n" and within in _UNQUOTED:
            for document in awaited:
                body_end, after = _end_of(document, script, position, end)
                yield from _places(script, position, body_end, _inside(document, outer))
                position = after
            awaited.clear()
        else:
            stack += _opened(match, within)
            if within in _UNQUOTED and token in _QUOTED_TEXT:
                nested |= {(start, len(stack)): each for start, each in _in_another_shell(script, match, end)}


def _in_another_shell(script: str, quote: re.Match[str], end: int) -> Iterator[tuple[int, QuotingContext]]:
    """If this quote opens what follows `sh -c`. A script that is nothing but a placeholder is meant to be run."""
    is_a_script = _STARTS_A_SHELL.search(script, max(0, quote.start() - 80), quote.start())
    if is_a_script and (text := _QUOTED_TEXT[quote[0]].match(script, quote.end(), end)):
        # The outer shell takes these backslashes away. Each leaves a filler, so that the positions hold.
        inner = re.sub(r'\\(["\\`]|\$(?!\{))', r"_\1", text[0]) if quote[0] == '"' else text[0]
        for each in places(inner):
            if inner[each.start : each.end] != inner.strip():
                yield quote.end() + each.start, each


def _opened(match: re.Match[str], within: Within) -> list[Within]:
    token, is_unquoted = match[0], within in _UNQUOTED
    if token == "$((" or (token == "((" and (is_unquoted or within is Within.ARITHMETIC)):
        return [Within.ARITHMETIC] * 2
    if token == "(" and within is Within.ARITHMETIC:
        return [Within.ARITHMETIC]
    if token == "$(" or (token == "(" and is_unquoted):
        return [Within.COMMAND]
    if not is_unquoted:
        opens_braces = token == "${" and within is not Within.ARITHMETIC
        return [Within.BRACES] * opens_braces + [Within.DOUBLE_QUOTES] * (token == '"' and within is Within.BRACES)
    if token == "#":
        return [Within.COMMENT] * (match.string[match.start() - 1 : match.start()] in ("", *" \t\n;&|("))
    quotes = {"'": Within.SINGLE_QUOTES, "$'": Within.DOLLAR_QUOTES, '"': Within.DOUBLE_QUOTES}
    return [quotes[token]] if token in quotes else [Within.CASE] * bool(match["case"])


def _end_of(document: HereDocument, script: str, start: int, end: int) -> tuple[int, int]:
    """Where its body ends, and where the script goes on."""
    lines = (line for line in _LINE.finditer(script, start, end) if document.ends_at(line[0].removesuffix("\n")))
    return next((line.span() for line in lines), (end, end))


def _inside(document: HereDocument, outer: QuotingContext) -> QuotingContext:
    if len(outer.here_documents) == _MOST_NESTED:
        raise ValueError(f"Here-documents are nested more than {_MOST_NESTED} deep.")
    within = Within.QUOTED_HERE_DOCUMENT if document.is_quoted else Within.HERE_DOCUMENT
    return replace(outer, within=within, here_documents=(*outer.here_documents, document))


_KEYWORDS = {"do", "then", "else", "elif", "if", "while", "until", "!", "time"}
_DECLARING = {"for", "select", "read", "mapfile", "readarray", "getopts", "local", "export", "declare", "typeset"}
_DECLARING |= {"readonly", "let", "env", "-v"}  # the last is printf's
_ASSIGNMENT = re.compile(r"(\w+)(?:\[[^]]*\])?\+?=")


def assigned_names(script: str) -> set[str]:
    """The variables that it seems to set. `train.py lr=1` sets none, and `lr=${lr}` only passes one on."""
    names = set(re.findall(r"\$\{(\w+):?=", script))
    script = re.sub(r"""\b(\w+)=["']?\$\{\1\}["']?(?![^\s;])""", "_=", script.replace("\\\n", " "))
    script = re.sub(r'="[^"]*"', "=", re.sub(r"\$\{\w+\}|printf(?= -v)", "", script))
    for command in re.split(r"[;&|(){}\n]", script):
        words = iter(command.split())
        for word in words:
            if assignment := _ASSIGNMENT.match(word):
                names.add(assignment[1])
            elif word in _DECLARING:
                names.update(each.partition("=")[0] for each in words)
            elif word not in _KEYWORDS:
                break
    return names
