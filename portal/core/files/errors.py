class StoreError(Exception):
    """It may work later."""


class Damaged(StoreError):
    """A part is missing, or is not what was written."""
