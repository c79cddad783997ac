"""The failures that a user sees, each as one plain message."""


class CatalogError(Exception):
    """A table, a setting or the archive is not as it must be; the message names the cause."""


class ArchiveUnavailable(CatalogError):
    """The archive failed in a way that may pass, so the same call is worth making later."""
