import logging
import signal
import sys
from subprocess import CompletedProcess

import pytest

from lupi_flows.cli import main
from lupi_flows.cli.terminal import LOGGERS


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process, which spares it the seconds that its imports take."""

    def run(*arguments, check=True):
        capsys.readouterr()
        loggers = [logging.getLogger(name) for name in LOGGERS]
        before = [(each.handlers, each.level, each.propagate) for each in loggers]
        on_sigterm = signal.getsignal(signal.SIGTERM)
        monkeypatch.setattr(sys, "argv", ["lupi", *map(str, arguments)])
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
            for each, (handlers, level, propagate) in zip(loggers, before, strict=True):
                each.handlers, each.propagate = handlers, propagate
                each.setLevel(level)
        done = CompletedProcess(arguments, ended.value.code, *capsys.readouterr())
        assert not check or done.returncode == 0, done.stderr
        return done

    return run
