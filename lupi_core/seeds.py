"""Digests and seeds that depend on what is computed, and not on where or in which order."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Digest plain data, to the same text in every process."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def seed_from(*parts: object) -> int:
    return int(digest(*parts)[:7], 16)
