"""Progress and messages on stderr, results on stdout."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.console import Console

from lupi_flows.cluster.progress import Progress

# Users' column and class names must never be read as markup.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

LOGGERS = ("lupi_core", "lupi_catalogs", "lupi_flows")
SECONDS_BETWEEN_LINES = 30


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            stderr.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            stderr.print(record.getMessage())


def show_messages() -> None:
    """Print what the stages log."""
    for name in LOGGERS:
        logger = logging.getLogger(name)
        logger.handlers = [_MessageHandler()]
        logger.setLevel(logging.INFO)
        logger.propagate = False


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Print rows of text under their keys, never cut short to fit the terminal."""
    from lupi_flows.report.formatting import aligned

    if rows:
        titles, *lines = aligned(rows)
        stdout.print(titles, style="bold")
        stdout.print(*lines, "", sep="\n")


class _ProgressLines:
    """Progress for a log: a line as each step ends, and one now and then during a long step."""

    def __init__(self) -> None:
        self._due = time.monotonic() + SECONDS_BETWEEN_LINES
        self._last = ""

    def __call__(self, step: str, done: int, total: int) -> None:
        line, now = f"{step}: {done:,} of {total:,}", time.monotonic()
        if line != self._last and (done >= total or now >= self._due):
            self._last, self._due = line, now + SECONDS_BETWEEN_LINES
            stderr.print(line)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Draw a bar for each step; in a batch job's log, write a line now and then."""
    if not stderr.is_terminal:
        yield _ProgressLines()
        return

    import rich.progress

    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=stderr,
        redirect_stdout=False,
    ) as bars:
        tasks: dict[str, rich.progress.TaskID] = {}

        def move_bar(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step)
            bars.update(tasks[step], completed=done, total=total)

        yield move_bar
