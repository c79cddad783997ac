"""The error that commands show as one plain message."""


class LupiError(Exception):
    """Something the user can mend; the message names the cause."""
