"""Regenerate docs/figures by running the examples on the pages that show them: python docs/figures.py"""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

from PIL import Image

import galton
from galton.present.style import INK

DOCS = Path(__file__).resolve().parent
PAGES = ("tutorial.md", "plots.md", "evaluating.md", "papers.md", "experiments.md")
WIDTH = 1200


def draw_page(page: str) -> list[str]:
    """Returns the figures that the page shows."""
    text, namespace = (DOCS / page).read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, namespace)
    return re.findall(r"\(figures/(.+?)\)", text)


def draw_readme() -> str:
    figure = galton.fit("damaged ~ temperature", "examples/o-rings.csv").plot(size=(7.2, 4.0))
    [axes] = figure.axes
    axes.set_title("O-ring damage on 23 shuttle flights", loc="left", pad=20, size=10.5, weight="bold", color=INK)
    axes.set(xlabel="Launch temperature (°F)", ylabel="Probability of damage")
    figure.savefig("readme.png")
    return "readme.png"


def shrink(name: str) -> None:
    with Image.open(name) as image:
        small = image.convert("RGB")
    small.thumbnail((WIDTH, WIDTH), Image.Resampling.LANCZOS)
    small.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        DOCS / "figures" / name, optimize=True
    )


if __name__ == "__main__":
    (DOCS / "figures").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), contextlib.redirect_stdout(io.StringIO()):
        shutil.copytree(DOCS.parent / "examples", "examples")
        for name in [draw_readme(), *(name for page in PAGES for name in draw_page(page))]:
            shrink(name)
