"""The frame of a position, if not ICRS. It is kept in a column's description, as CDS does.

Every format that holds descriptions then carries it, through an import or a prediction.
"""

import re
from typing import NamedTuple


class Frame(NamedTuple):
    """One of astropy's equatorial frames, such as fk4, and its equinox, such as B1950."""

    name: str
    equinox: str


def frame_of(system: object, equinox: object) -> Frame | None:
    """Read the system and equinox of a header, either of which may be blank. ICRS gives None."""
    digits = re.search(r"\d{4}(\.\d*)?", str(equinox))
    name = re.sub("^eq|[-_]", "", str(system or "").lower())
    name = "fk4noeterms" if name == "fk4noe" else name
    if not name and digits:
        name = "fk4" if float(digits[0]) < 1984 else "fk5"  # the rule of the FITS standard
    year = round(float(digits[0]), 3) if digits else 2000 if name == "fk5" else 1950
    if name not in ("fk4", "fk4noeterms", "fk5") or (name, year) == ("fk5", 2000):
        return None
    return Frame(name, f"{'J' if name == 'fk5' else 'B'}{year:g}")


def stated_frame(*texts: str) -> Frame | None:
    """Read the frame from the first text that states one, such as RA1950 or "RA (B1950)"."""
    for text in texts:
        if found := re.search(r"(?i)(FK[45]\w*)\W+(?:equinox\W*)?([BJ]\d{4}[.\d]*)", text):
            return frame_of(*found.groups())
        if re.search(r"(?i)ICRS|2000", text):
            return None
        if found := re.search(r"(?<!\d)(1950|1900|1875|1855)(?!\d)|FK4", text):
            return frame_of("fk4", found[1])
    return None


def with_frame(description: str | None, frame: Frame | None) -> str:
    """Add a frame to a column's description, unless it is ICRS."""
    note = f"({frame.name.upper()}, equinox {frame.equinox})" if frame else ""
    return f"{description or ''} {note}".strip() if note else description or ""
