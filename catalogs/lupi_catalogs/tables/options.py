"""What a user can say about a file that does not describe itself."""

import codecs
from typing import Annotated

from pydantic import BaseModel, Field, field_validator

from lupi_catalogs.flags import Flag

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(BaseModel, extra="forbid", title="Reading the file"):
    """How to read a table. Whatever is left out is found from the file.

    Examples
    --------
    >>> ReadOptions(separator="tab", names=["id", "g_r"]).separator
    '\\t'
    """

    format: str | None = Field(
        default=None,
        description="One of parquet, fits, votable, text, npy, hdf5, xlsx and astropy.io.ascii's.",
    )
    encoding: str | None = Field(
        default=None, description="The encoding of a text file, such as cp1250."
    )
    names: list[str] | None = Field(
        default=None, description="Names for the columns of a text file with no header."
    )
    separator: Annotated[str | None, Flag("CHAR")] = Field(
        default=None, description="The character between cells, or tab or space."
    )
    header_line: int | None = Field(
        default=None, ge=1, description="The line that holds the column names, counted from 1."
    )

    @field_validator("format")
    @classmethod
    def _plain_format(cls, form: str | None) -> str | None:
        return form and form.strip().lower().removeprefix("ascii.")

    @field_validator("names")
    @classmethod
    def _some_names(cls, names: list[str] | None) -> list[str] | None:
        if names is not None and not (names and all(names)):
            raise ValueError("must give a name to each column")
        return names

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; try utf-8 or cp1250") from None
        return encoding and codecs.lookup(encoding).name

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = _SEPARATOR_NAMES.get(separator.lower(), separator)
        if len(separator) != 1 or separator in '"\r\n' or not separator.isascii():
            raise ValueError(f"must be one ASCII character, or tab or space, not {separator!r}")
        return separator
