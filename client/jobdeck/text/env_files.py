"""Files of NAME=value lines, as in `.env`. No message quotes a line, since it may hold a secret."""

import io

from dotenv.parser import parse_stream

from jobdeck.errors import InputError
from jobdeck.text import secret_rules


def read_variables(text: str) -> dict[str, str]:
    """A `$` is kept as it is. Of two lines for one name, the later counts."""
    variables = {}
    for binding in parse_stream(io.StringIO(text, newline=None)):
        written = binding.original.string  # with the blank lines before it
        line = binding.original.line + written.count("\n", 0, len(written) - len(written.lstrip()))
        if binding.error or (binding.key is not None and binding.value is None):
            how = "Put quotes around a value that has several lines, and close each quote."
            raise InputError(f"Expected NAME=value here. {how}", line=line)
        if binding.key is not None and binding.value is not None:
            if not secret_rules.VARIABLE.fullmatch(binding.key):
                raise InputError(secret_rules.VARIABLE_RULE, line=line)
            variables[binding.key] = binding.value
    return variables
