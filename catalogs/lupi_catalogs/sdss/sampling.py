"""A random sample of the votes, drawn by ID so that the archive and a file give the same one."""

import math
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

# Multiplicative hashing: a prime, and the multiplier nearest its golden section, which scatters
# the consecutive IDs of one field. No product comes near overflow in SQL's 64 bits.
_PRIME, _MULTIPLIER = 1_000_003, 618_036


@dataclass(frozen=True)
class RandomSample:
    """The galaxies whose ID hashes to less than `bound`, of which `size` are expected."""

    bound: int = 0
    size: int = 0

    @classmethod
    def of(cls, size: int, total: int) -> Self:
        return cls(math.ceil(_PRIME * size / max(size, total)), min(size, total))

    def or_drawn(self, condition: str) -> str:
        """Widen a condition on the votes table to take in the sample."""
        drawn = f"((z.dr7objid % {_PRIME}) * {_MULTIPLIER}) % {_PRIME} < {self.bound:d}"
        return f"(({condition}) OR {drawn})" if self.bound else condition

    def holds(self, rows: pa.Table | pa.RecordBatch) -> pa.Array:
        hashed = rows["dr7objid"].to_numpy() % _PRIME * _MULTIPLIER % _PRIME
        return pa.array(hashed < self.bound)

    def is_within(self, rows: pa.Table) -> bool:
        """Whether some rows include the sample, allowing for chance and for bad imaging."""
        found = pc.sum(self.holds(rows), min_count=0).as_py()
        return bool(self.size and found >= 0.9 * self.size - 3 * math.sqrt(self.size))
