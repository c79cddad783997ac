"""Bringing what an older model file holds up to today's format, one object at a time.

To change the format: raise `FORMAT_VERSION`, add a step from the previous number to `_STEPS`, and
add a fixture of the previous format to the tests. A step may rename a kind, or add, rename and drop
its parameters and fitted attributes. Objects nested in those have already been migrated and built.
"""

from collections.abc import Callable

from lupi_core.storage.kinds import Description

FORMAT_VERSION = 2


def _from_format_1(old: Description) -> Description:
    # Format 2 adds parameters and fields, whose defaults behave as format 1 did. A field of
    # `Labeller` or a key of its origin that needs another value in old files is set here.
    if old.kind == "Labeller" and old.parameters["features"] == []:
        # Format 1 allowed unnamed features. They get the names that scikit-learn would give.
        names = old.parameters["scaler"].get_feature_names_out().tolist()
        return old._replace(parameters=old.parameters | {"features": names})
    return old


_STEPS: dict[int, Callable[[Description], Description]] = {1: _from_format_1}


def migrate(description: Description, version: int) -> Description:
    """Return an object's description, read from a file of format `version`, in today's format."""
    for number in range(version, FORMAT_VERSION):
        description = _STEPS[number](description)
    return description
