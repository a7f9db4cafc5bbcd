"""Tables compile under pdflatex, whatever their levels."""

import shutil
import subprocess

import pytest

import galton
from galton.present.formats import latex
from galton.present.formats.rendering import Row, Sheet, renderer

DOCUMENT = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("≥65", r"$\geq$65"),
        ("5 μg/m³", r"5 $\mu$g/m\textsuperscript{3}"),
        ("CO₂ at 37℃", r"CO\textsubscript{2} at 37$^\circ$C"),
        ("stage Ⅳ（50％）", r"stage IV(50\%)"),
        ("1½", "1 1$/$2"),
        ("Zu\u0308rich 北京", "Zürich 北京"),
    ],
)
def test_signs_keep_their_meaning(text, expected):
    assert latex.escape(text) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_character_compiles(tmp_path):
    blocks = [(0, 0x530), (0x1D00, 0x2800), (0x3000, 0x3400), (0x4E00, 0x4E10), (0xFB00, 0xFB07), (0xFE00, 0x10000)]
    characters = "".join(chr(code) for block in blocks for code in range(*block)) + "😀"
    rows = [Row([characters[at : at + 40], "1"]) for at in range(0, len(characters), 40)]
    fit = galton.fit("y ~ g", {"y": [1.0, 2, 4, 8, 3, 5], "g": ["≥65", "[0, 5)", "«Þór»"] * 2})
    tables = [renderer("latex")(Sheet(["α", "β"], rows, notes=["≤ 北"], title="≠ ą þ ² 京")), fit.publish("latex")]
    (tmp_path / "t.tex").write_text(DOCUMENT % "\n".join(["", *tables, ""]), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=300)
    assert (done.returncode, [line for line in done.stdout.splitlines() if line.startswith("!")]) == (0, [])
