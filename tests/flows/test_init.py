import re
import tomllib

from lupi_flows.cli.template import settings_template
from lupi_flows.settings import Settings


def test_init_writes_the_defaults_and_never_overwrites(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init")
    file = tmp_path / "lupi.toml"
    assert Settings.model_validate(tomllib.loads(file.read_text())) == Settings()

    file.write_text("mine")
    done = cli("init", file, check=False)
    assert done.returncode == 1
    assert "exists already" in done.stderr
    assert file.read_text() == "mine"


def test_each_default_shown_is_the_real_one():
    text = re.sub(r"#\[.*?(?=\n\[)", "", settings_template(), flags=re.DOTALL)
    active = tomllib.loads(re.sub(r"^#(\w+ = (?!\.\.\.))", r"\1", text, flags=re.MULTILINE))
    assert active["catalog"]["cuts"]["min_votes"] == 51
    assert Settings.model_validate(active) == Settings()
