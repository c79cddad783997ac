"""Work that is shared among this machine's cores, without a cluster."""

import logging
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from lupi_flows.cluster.cores import CAN_FORK, n_cores, on_cores
from lupi_flows.errors import LupiError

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
