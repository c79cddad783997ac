"""Work that is shared among this machine's cores, without a cluster."""

import logging
import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lupi
from lupi_flows.cluster.cores import CAN_FORK, n_cores, on_cores
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.intake import sharing
from lupi_flows.train.stage import run_train

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="only Linux forks")


def test_every_call_runs_once_elsewhere_and_its_message_is_heard_once(caplog):
    def square(n):
        logging.getLogger("lupi_flows.probe").warning("the %s message", "same")
        return n * n, os.getpid(), n_cores()

    found = dict(on_cores({str(n): partial(square, n) for n in range(50)}, 3))
    assert {name: each[0] for name, each in found.items()} == {str(n): n * n for n in range(50)}
    assert all(pid != os.getpid() and cores == 1 for _, pid, cores in found.values())
    assert caplog.messages == ["the same message"]


@pytest.mark.parametrize(
    ("fail", "error"),
    [(lambda: 1 / 0, ZeroDivisionError), (lambda: signal.raise_signal(signal.SIGKILL), LupiError)],
)
def test_a_failure_or_a_death_stops_the_others(fail, error):
    before = set(psutil.Process().children())
    with pytest.raises(error):
        list(on_cores({"slow": partial(time.sleep, 600), "fails": fail}, 2))
    assert set(psutil.Process().children()) <= before


def test_forks_do_not_outlive_a_killed_parent():
    script = (
        "import time; from lupi_flows.cluster.cores import on_cores\n"
        "def wait(): print(flush=True); time.sleep(600)\n"
        "list(on_cores({'a': wait, 'b': wait}, 2))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b"\n\n"
        parent.kill()
        assert parent.communicate(timeout=30)[0] == b""  # a fork would hold the pipe open


def test_only_the_command_forks(command, tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=200)
    pq.write_table(pa.table({"x": x, "kind": x > 0}), file := tmp_path / "t.parquet")
    command("train", file, "--label=kind", "--features=x", "--out", tmp_path / "forked")
    monkeypatch.delattr(os, "fork")
    alone = lupi.train(file, "kind", ["x"]).heldout
    assert lupi.read_table(tmp_path / "forked/heldout.parquet")["p_true"].tolist() == list(
        alone["p_true"]
    )


def test_a_table_trains_alike_however_its_reading_is_shared(tmp_path, client, monkeypatch):
    monkeypatch.setattr(sharing, "PIECE_ROWS", 70)
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 600))
    kind = pa.array((x + z > 0).astype(int), mask=rng.random(600) < 0.3)
    columns = {"x": np.where(z > 1.5, -999, x), "same": np.where(z > 1.5, -999, x), "y": -x, "z": z}
    table = pa.table(columns | {"kind": kind, "objid": np.arange(600) // 2})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=35)
    settings = TrainSettings(label="kind", features=["x", "same", "y"], where="z > -2", folds=2)
    runs = {"whole": (table, None), "pieces": (tmp_path / "t.parquet", None)}
    runs["workers"] = tmp_path / "t.parquet", client
    found = [run_train(t, tmp_path / n, settings, c, report=False) for n, (t, c) in runs.items()]
    held = [pq.read_table(tmp_path / name / "heldout.parquet") for name in runs]
    assert found[0].rows.columns.features == ["x", "y"] and found[0].rows.counts["filtered"]
    for summary, predictions in zip(found[1:], held[1:], strict=True):
        assert (summary.rows, summary.forecast) == (found[0].rows, found[0].forecast)
        assert predictions.equals(held[0])
