import json

import docx
import pytest


def test_every_table_goes_into_one_word_file(cli, examples, tmp_path):
    flags = ["--crude", "--counts", "--keep", "supp", "--label", "supp[OJ]=Juice", "--anova", "--means", "supp"]
    for more in ([], ["--json"]):
        outcome = cli(
            "fit", examples / "teeth.csv", "len ~ supp + C(dose)", *flags, *more, "--table", tmp_path / "a.docx"
        )
        assert outcome.status == 0, outcome.err
        estimates, anova, means = docx.Document(tmp_path / "a.docx").tables
        assert [cell.text for cell in estimates.rows[3].cells][:3] == ["VC", "30", "−3.70 (−7.57 to 0.167)"]
        assert (anova.cell(2, 0).text, means.cell(1, 0).text, means.cell(1, 1).text) == ("dose", "Juice", "20.66")
    assert json.loads(outcome.out)["means"][0]["estimate"] == pytest.approx(20.663333333333)


def test_a_plots_flags(cli, examples, tmp_path):
    flags = ["--plot-kind", "ratio", "--terms", "father", "--reference", "70", "--label", "father=Father (in)"]
    outcome = cli("fit", examples / "heights.csv", "height ~ ns(father, 3) + sex", "--plot", tmp_path / "a.svg", *flags)
    drawn = (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert outcome.status == 0 and "Difference by Father (in)" in drawn and "Against 70 " in drawn


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--table", "a.doc"], ".docx"),
        (["--label", "supp"], "--label takes"),
        (["--json", "--stars"], "--stars shapes a table"),
        (["--reference", "1"], "goes with --plot"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(cli, examples, flags, message):
    outcome = cli("fit", examples / "teeth.csv", "len ~ supp", *flags)
    assert outcome.status == 1 and message in outcome.err and not outcome.out
