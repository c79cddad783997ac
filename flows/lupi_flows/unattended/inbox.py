"""Which tables in a folder still need labels."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lupi_catalogs.outputs.atomic import put_in_place, read_finished, write_json
from lupi_catalogs.outputs.ledger import Ledger
from lupi_flows.cluster.fingerprint import digest
from lupi_flows.errors import LupiError
from lupi_flows.unattended.settings import ClassifySettings

log = logging.getLogger(__name__)

_UNFINISHED = (".crdownload", ".part", ".partial", ".tmp", "~")


@dataclass(frozen=True)
class Arrival:
    """A table as it was when we saw it. If it changes later, it is a new arrival."""

    table: Path
    labels: Path
    receipt: Path
    stamp: str

    def is_labelled(self) -> bool:
        return bool(read_finished(self.receipt) == self.stamp)

    def mark_labelled(self) -> None:
        write_json(self.receipt, self.stamp)

    @contextmanager
    def labelling(self) -> Iterator[Path]:
        """Yield a file for the labels, which moves to the outbox if the block succeeds."""
        name, ledger = self.labels.name, Ledger(self.labels.parent)
        if name not in ledger.sums:
            # Version 0.2.0 kept checksums beside the receipt, and 0.1.0 only the receipt.
            if written := read_finished(self.receipt.with_name(digest(name) + ".written")):
                ledger.sums[name] = written
            elif self.receipt.exists():
                ledger.adopt([name])
        ledger.require_free([name])
        self.receipt.parent.mkdir(parents=True, exist_ok=True)
        yield (draft := self.receipt.with_name(name))
        ledger.admit(name, draft)
        put_in_place(draft, self.labels)
        self.mark_labelled()


class Inbox:
    def __init__(self, settings: ClassifySettings, out: Path) -> None:
        self.folder = (settings.inbox or out / "inbox").resolve()
        self.outbox = (settings.outbox or out / "labels").resolve()
        self._settings = settings
        if self.outbox.is_relative_to(self.folder):
            raise LupiError(f"the outbox {self.outbox} is in the inbox; labels would be labelled")
        if settings.inbox and not self.folder.is_dir():
            raise LupiError(f"the inbox {self.folder} is not a folder")
        self.folder.mkdir(parents=True, exist_ok=True)

    def waiting(self) -> list[Arrival]:
        """List the tables that have no labels yet, and are no longer being written."""
        arrivals = []
        for table in sorted(self.folder.iterdir()):
            if table.name.startswith(".") or table.name.endswith(_UNFINISHED):
                continue
            stamp, changed = _survey(table)
            # With its own suffix kept in the name, a.csv cannot replace the labels of a.fits.
            labels = self.outbox / f"{table.name}.labels.{self._settings.format}"
            arrival = Arrival(table, labels, self.outbox / ".receipts" / digest(table.name), stamp)
            if arrival.is_labelled():
                continue
            if abs(time.time() - changed) < self._settings.settle_seconds:
                log.info("%s may still be being written, so it waits for the next run.", table.name)
            else:
                arrivals.append(arrival)
        return arrivals


def _survey(table: Path) -> tuple[str, float]:
    """Give a stamp of a file or a folder of files, and the time of its last change."""
    try:
        files = sorted(table.rglob("*")) if table.is_dir() else [table]
        found = {str(file.relative_to(table)): file.stat() for file in files}
    except OSError:
        # It has just gone, or cannot be read. Labelling it will say which.
        found = {}
    stamp = digest({name: (stat.st_size, stat.st_mtime_ns) for name, stat in found.items()})
    return stamp, max((stat.st_mtime for stat in found.values()), default=0)
