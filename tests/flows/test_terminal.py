from types import SimpleNamespace

from rich.console import Console

from lupi_flows.cli import terminal


def test_a_log_gets_a_line_every_half_minute_and_as_a_step_ends(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(terminal, "stderr", Console(stderr=True, force_terminal=False))
    with terminal.progress_bars() as progress:
        for done in range(101):
            progress("Quick", done, 100)
        for now in range(71):
            progress("Slow", now, 70)
    assert capsys.readouterr().err.splitlines() == [
        "Quick: 100 of 100",
        "Slow: 30 of 70",
        "Slow: 60 of 70",
        "Slow: 70 of 70",
    ]


def test_swapped_arguments_are_named(cli):
    done = cli("predict", "t.fits", "m.lupi", "--out", "p.csv", check=False)
    assert done.stderr == "Error: m.lupi is a model; give the model first, and then the table\n"
