"""Keeping a URL's secrets out of everything that is shown or stored."""

import re

# `pathlib` leaves a URL one slash. A password may hold any character, even a slash.
_USERINFO = re.compile(r"(\w:/{1,2})(?:[^/?#\s:@\[]*:(?!\d+[/?#]|:\w+:/)[^\s=]*@|[^/?#\s]*@)")
_QUERY = re.compile(
    r"(\w:/[^\s?#]*)[?#]"
    r"(?:(?:(?!:/).)*&[\w.-]+=)?"  # up to the last parameter, past any spaces in earlier ones
    r"(?:(?!::)\S)*?(?=::|[\"')>,.:;]*(?:\s|$))"
)


def redact(text: object) -> str:
    """Remove the user, password, query and fragment of every URL in a text.

    >>> redact("cannot read zip://a.csv::https://me:secret@host:81/a.zip?token=x: not found")
    'cannot read zip://a.csv::https://host:81/a.zip: not found'
    """
    return _QUERY.sub(r"\1", _USERINFO.sub(r"\1", str(text)))
