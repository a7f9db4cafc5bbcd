import shutil
import subprocess
import sys

import pytest

needs_x11 = pytest.mark.skipif(sys.platform != "linux", reason="needs X11")

# Stands in for the user: picks a file, mistypes a formula, mends it, and saves the plot.
USER = """
import sys, tkinter
from tkinter import filedialog
from galton.cli import main

filedialog.askopenfilename = lambda **_: sys.argv[1]
filedialog.asksaveasfilename = lambda **_: sys.argv[2]

def use(root):
    def widgets(parent):
        return [found for child in parent.winfo_children() for found in (child, *widgets(child))]

    [entry], [text] = ([w for w in widgets(root) if w.winfo_class() == kind] for kind in ("TEntry", "Text"))
    buttons = {w["text"]: w for w in widgets(root) if w.winfo_class() == "TButton"}
    assert "temperature + pressure" in text.get("1.0", "end")
    for formula, expected in (("damaged ~ wind", "wind"), ("damaged ~ temperature", "20.3152")):
        entry.delete(0, "end")
        entry.insert(0, formula)
        buttons["Fit"].invoke()
        assert expected in text.get("1.0", "end")
    assert max(root.tk.call("image", "width", name) for name in root.image_names()) > 200
    root.update()
    assert (root.winfo_screenwidth(), root.winfo_screenheight()) == (1280, 720)
    for w in (root, *widgets(root)):
        assert w.winfo_rootx() + w.winfo_width() <= 1280 and w.winfo_rooty() + w.winfo_height() <= 640
    assert text.winfo_width() > 500
    buttons["Save plot…"].invoke()

tkinter.Tk.mainloop = use
sys.exit(main(["open"]))
"""


def test_without_tk_it_names_fit(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tkinter", None)
    outcome = cli("open")
    assert outcome.status == 1
    assert "needs Tk" in outcome.err
    assert "galton fit" in outcome.err


@needs_x11
def test_without_a_display_it_names_fit(cli, monkeypatch):
    pytest.importorskip("tkinter")
    monkeypatch.delenv("DISPLAY", raising=False)
    outcome = cli("open")
    assert outcome.status == 1
    assert "needs a display" in outcome.err
    assert "galton fit" in outcome.err


@pytest.mark.skipif(not (shutil.which("xvfb-run") and shutil.which("xauth")), reason="needs Xvfb")
def test_the_window_fits_the_chosen_file(examples, tmp_path):
    pytest.importorskip("tkinter")
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1280x720x24"]
    command = [*screen, sys.executable, "-c", USER, examples / "o-rings.csv", tmp_path / "plot.png"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
