"""What is wrong with something a person typed. The portal raises the same classes as its client."""

from jobdeck.errors import InputError, Problem

__all__ = ["InputError", "Problem"]
