"""The code that `jobdeck login` shows. It is made from a secret, which the terminal keeps until it asks for its token.

So the portal stores nothing before a signed-in user has typed a code, and whoever sees a code cannot get the token.
"""

import hashlib

_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_LOOK_ALIKES = str.maketrans("OIL", "011", "- ")
_LENGTH = 11  # 55 bits. One more character tells most typing mistakes.


def code_for(secret: str) -> str:
    return _written(_characters(secret)[:_LENGTH])


def read(typed: str) -> str | None:
    """The code as `code_for` writes it, unless it is mistyped."""
    plain = typed.upper().translate(_LOOK_ALIKES)
    code = _written(plain[:_LENGTH])
    return code if code.replace("-", "") == plain and len(plain) == _LENGTH + 1 else None


def _written(characters: str) -> str:
    whole = characters + _characters(characters)[0]
    return f"{whole[:4]}-{whole[4:8]}-{whole[8:]}"


def _characters(text: str) -> str:
    return "".join(_ALPHABET[byte % 32] for byte in hashlib.sha256(text.encode()).digest())
