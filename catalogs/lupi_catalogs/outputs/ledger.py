"""The checksums of what lupi wrote in a folder. It replaces or removes nothing else."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lupi_catalogs.errors import in_the_way
from lupi_catalogs.outputs.atomic import flush, put_in_place, read_finished, replacing, write_json
from lupi_catalogs.outputs.checksums import checksum

LEDGER = ".lupi-files.json"
_COMMITTED = ".lupi-committed"


class Ledger:
    """A folder's ledger. `sums` gives each file's name with the checksums that it may have."""

    def __init__(self, folder: Path, name: str = LEDGER) -> None:
        self.folder, self.file = folder, folder / name
        self.sums = {name: sums for name, sums in _read(self.file, folder).items() if sums}

    def adopt(self, names: Iterable[str]) -> None:
        """Count files as ours as they are now, such as those of a release that kept no ledger."""
        files = (name for name in names if (self.folder / name).is_file())
        self.sums |= {name: [checksum(self.folder / name)] for name in files}

    def owns(self, name: str) -> bool:
        file = self.folder / name
        return name in self.sums and file.is_file() and checksum(file) in self.sums[name]

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse if writing these files would lose anything of a user's."""
        for name in names:
            for parent in Path(name).parents:
                if (self.folder / parent).is_file():
                    raise in_the_way(self.folder / parent)
            if os.path.lexists(self.folder / name) and not self.owns(name):
                raise in_the_way(self.folder / name, edited=name in self.sums)

    def admit(self, name: str, new: Path) -> None:
        """Record a file that is about to take a name. After a kill, either version is ours."""
        self.require_free([name])
        self.adopt([name])
        self.sums[name] = [*self.sums.get(name, [])[-1:], checksum(new)]
        write_json(self.file, self.sums, indent=1)

    def record_all(self, known: dict[str, str] | None = None) -> None:
        """Vouch for a whole folder that lupi has just filled. Some checksums may be `known`."""
        self.sums = {name: [value] for name, value in (known or {}).items()}
        self.adopt(name for name in files_in(self.folder) if name not in self.sums)
        write_json(self.file, self.sums, indent=1)

    def publish(self, draft: Path, keep: Collection[str] = ()) -> None:
        """Move in all of a draft's files or none, and remove our others except those to `keep`.

        Renaming the draft commits it. After a kill, whoever next locks the folder moves the rest.
        """
        new = {name: [checksum(draft / name)] for name in files_in(draft)}
        self.require_free(new)
        kept = {name: sums for name, sums in self.sums.items() if name in keep}
        removed = filter(self.owns, self.sums.keys() - kept.keys() - new.keys())
        write_json(draft / LEDGER, {name: [] for name in removed} | kept | new, indent=1)
        for name in new:
            flush(draft / name)
        self.sums = kept | new
        draft.rename(self.folder / _COMMITTED)
        finish_publishing(self.folder)


@contextmanager
def replacing_sheet(path: Path) -> Iterator[Path]:
    """As `replacing`, for a file that users fill in: it replaces only what lupi left there."""
    with replacing(path) as temporary:
        yield temporary
        # Not the folder's own ledger, whose files the next run there would remove.
        Ledger(path.parent, f".{path.name}.lupi-sheet").admit(path.name, temporary)


def is_half_published(folder: Path) -> bool:
    return (folder / _COMMITTED).is_dir()


def finish_publishing(folder: Path) -> None:
    committed = folder / _COMMITTED
    for name, sums in _read(committed / LEDGER, folder).items():
        if not sums:
            (folder / name).unlink(missing_ok=True)
    # A summary or a manifest marks a folder as finished, so JSON goes last.
    for name in sorted(files_in(committed), key=lambda n: (n == LEDGER, n.endswith(".json"))):
        put_in_place(committed / name, folder / name)
    shutil.rmtree(committed, ignore_errors=True)


def files_in(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(file.relative_to(folder).as_posix() for file in files)


def _read(file: Path, folder: Path) -> dict[str, list[str]]:
    """Read a ledger, ignoring any name that leads out of its folder."""
    stored, root = read_finished(file), folder.resolve()
    entries = stored.items() if isinstance(stored, dict) else ()
    return {name: sums for name, sums in entries if (root / name).resolve().is_relative_to(root)}
