import pytest

from lupi_flows.errors import LupiError
from lupi_flows.settings import read_settings


def test_relative_paths_start_beside_a_link_and_not_beside_its_target(tmp_path):
    (tmp_path / "dated").mkdir()
    (tmp_path / "dated/lupi.toml").write_text('[catalog]\nids = "ids.txt"')
    (tmp_path / "lupi.toml").symlink_to("dated/lupi.toml")
    settings = read_settings(tmp_path / "lupi.toml")
    assert (settings.out, settings.catalog.ids) == (tmp_path / "out", tmp_path / "ids.txt")


def test_sheets_of_answers_are_found_beside_the_file_too(tmp_path):
    (tmp_path / "lupi.toml").write_text('study.answers = ["next.csv", "memory://next.csv"]')
    answers = read_settings(tmp_path / "lupi.toml").study.answers
    assert answers == [str(tmp_path / "next.csv"), "memory://next.csv"]


PAST_A_LIMIT = {
    "arrays": ("a = " + "[" * 100_000 + "]" * 100_000, "limit of 32 levels"),
    "tables": ("a = " + "{a=" * 40 + "1" + "}" * 40, "limit of 32 levels"),
    "dotted key": ("a" + ".a" * 400_000 + " = 1", "limit of 32 levels"),
    "quoted header": ("[a" + ' . "\\"".\'b\'' * 50_000 + "]", "limit of 32 levels"),
    "size": ("#" * 1_000_001, "over 1,000,000 bytes"),
    "digits": ("a = " + "1" * 5000, "is not TOML"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(tmp_path, case):
    text, message = PAST_A_LIMIT[case]
    (tmp_path / "lupi.toml").write_text(text)
    with pytest.raises(LupiError, match=message):
        read_settings(tmp_path / "lupi.toml")


def test_many_decimal_points_are_not_nesting(tmp_path):
    shares = [n / 100 for n in range(1, 100)]
    (tmp_path / "lupi.toml").write_text(f"study.spectra_curve = {shares} # {'.' * 80}")
    assert read_settings(tmp_path / "lupi.toml").study.spectra_curve == shares


def test_a_wrong_choice_is_told_the_right_spellings(tmp_path):
    (tmp_path / "lupi.toml").write_text('catalog.votes_table = "zoospec"')
    with pytest.raises(LupiError, match="'zooSpec' or 'zooVotes', not 'zoospec'"):
        read_settings(tmp_path / "lupi.toml")
