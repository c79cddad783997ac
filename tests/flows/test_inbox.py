import os
import time

import pytest

from lupi_flows.errors import LupiError
from lupi_flows.unattended.inbox import Inbox
from lupi_flows.unattended.settings import ClassifySettings


@pytest.fixture
def inbox(tmp_path):
    return Inbox(ClassifySettings(settle_seconds=3600), tmp_path)


def arrive(file, text="x\n1\n", hours_ago=2):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    os.utime(file, (time.time() - 3600 * hours_ago,) * 2)


def names(inbox):
    return [arrival.table.name for arrival in inbox.waiting()]


def test_unfinished_tables_wait(inbox):
    for name in ("ready.csv", ".hidden.csv", "download.csv.part", "parts/0.parquet"):
        arrive(inbox.folder / name)
    for name in ("growing.csv", "parts/1.parquet"):
        arrive(inbox.folder / name, hours_ago=0)
    assert names(inbox) == ["ready.csv"]


def test_a_table_that_grew_while_it_was_labelled_is_new(inbox):
    arrive(inbox.folder / "a.csv")
    [arrival] = inbox.waiting()
    arrive(arrival.table, "x\n1\n2\n")
    arrival.mark_labelled()
    [again] = inbox.waiting()
    again.mark_labelled()
    assert names(inbox) == []


def test_tables_that_share_a_stem_do_not_share_labels(inbox):
    arrive(inbox.folder / "a.csv")
    arrive(inbox.folder / "a.fits")
    assert len({arrival.labels for arrival in inbox.waiting()}) == 2


def test_folders_that_cannot_work_are_refused(tmp_path):
    with pytest.raises(LupiError, match="is in the inbox"):
        Inbox(ClassifySettings(inbox=tmp_path), tmp_path)
    with pytest.raises(LupiError, match="is not a folder"):
        Inbox(ClassifySettings(inbox=tmp_path / "misspelt"), tmp_path)


def label(inbox, text):
    [arrival] = inbox.waiting()
    with arrival.labelling() as draft:
        draft.write_text(text)
    return arrival.labels


def test_labels_replace_only_labels(inbox):
    arrive(inbox.folder / "a.csv")
    arrive(mine := inbox.outbox / "a.csv.labels.parquet", "mine")
    with pytest.raises(LupiError, match="did not write it"), inbox.waiting()[0].labelling():
        pytest.fail("the work began")
    mine.unlink()
    label(inbox, "first")
    arrive(inbox.folder / "a.csv", "x\n22\n")
    assert label(inbox, "second").read_text() == "second" and names(inbox) == []

    mine.write_text("corrected by hand")
    arrive(inbox.folder / "a.csv", "x\n333\n")
    with pytest.raises(LupiError, match="has changed since"):
        label(inbox, "third")
    assert mine.read_text() == "corrected by hand"


def test_labels_with_only_a_released_receipt_are_replaced(inbox):
    arrive(inbox.folder / "a.csv")
    [arrival] = inbox.waiting()
    arrive(arrival.labels, "old")
    arrival.mark_labelled()
    arrive(arrival.table, "x\n22\n")
    assert label(inbox, "new").read_text() == "new"
