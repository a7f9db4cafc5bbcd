"""The window of `galton open`: a file's summary beside its plot."""

from __future__ import annotations

import io
import os
import tkinter as tk
from collections.abc import Callable
from tkinter import filedialog, font, messagebox, ttk
from typing import TYPE_CHECKING

import galton
from galton.cli.output import tell
from galton.cli.overwriting import require_separate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARGINS = 56  # pixels, of padding and scroll bars, or of the tool bar
TABLES = [
    ("Tables", ".csv .tsv .txt .dat .xlsx .xls .ods .parquet .dta .sav .sas7bdat .xpt .json .jsonl .gz .zip"),
    ("All files", "*"),
]


def show(root: tk.Tk, path: str | None) -> None:
    root.withdraw()
    if not (path := path or _choose(root)):
        root.destroy()
        tell("note", "No file was chosen.")
        return
    window = Window(root)
    root.deiconify()
    window.open(path)
    root.mainloop()


def _choose(root: tk.Tk) -> str:
    return filedialog.askopenfilename(parent=root, title="Choose a table to fit", filetypes=TABLES) or ""


class Window:
    def __init__(self, root: tk.Tk) -> None:
        self.root, self.path, self.image = root, "", tk.PhotoImage(master=root)
        self.fit: galton.Fit | None = None
        self.figure: Figure | None = None
        self.font = font.nametofont("TkFixedFont", root).copy()
        # Tk's screen may span several monitors, and it counts the panels and the title bar as room.
        width = min(int(0.94 * root.winfo_screenwidth()), 180 * self.font.measure("0"))
        height = min(int(0.82 * root.winfo_screenheight()), 42 * self.font.metrics("linespace"))
        root.geometry(f"{width}x{height}")
        bar = ttk.Frame(root, padding=8)
        bar.pack(fill="x")
        ttk.Button(bar, text="Open…", command=lambda: self.open(_choose(root))).pack(side="left")
        ttk.Label(bar, text="Formula").pack(side="left", padx=(16, 6))
        self.formula = ttk.Entry(bar, font="TkFixedFont")
        self.formula.pack(side="left", fill="x", expand=True)
        self.formula.bind("<Return>", lambda _: self.refit())
        ttk.Button(bar, text="Fit", command=self.refit).pack(side="left", padx=(6, 16))
        ttk.Button(bar, text="Save plot…", command=self._saver(".png", lambda fit, to: fit.plot(path=to))).pack(
            side="left"
        )
        ttk.Button(bar, text="Save report…", command=self._saver(".html", galton.Fit.report)).pack(side="left", padx=6)
        self.picture = tk.Label(root, image=self.image, background="white", anchor="n")
        self.picture.pack(side="right", fill="y")
        self.text = tk.Text(root, width=1, height=1, font=self.font, padx=12, pady=12, relief="flat")
        self.text.configure(background="white", foreground="black", highlightthickness=0)
        scroll = ttk.Scrollbar(root, command=self.text.yview)
        scroll.pack(side="right", fill="y")
        across = ttk.Scrollbar(root, orient="horizontal", command=self.text.xview)
        across.pack(side="bottom", fill="x")
        self.text.configure(yscrollcommand=scroll.set, xscrollcommand=across.set)
        self.text.pack(fill="both", expand=True)
        root.bind("<Escape>", lambda _: root.destroy())
        self._size, self._pending = (width, height), ""
        root.bind("<Configure>", self._resized)

    def open(self, path: str) -> None:
        if path:
            self.path = path
            self.root.title(f"galton: {os.path.basename(path)}")
            self.formula.delete(0, "end")
            self.refit()

    def refit(self) -> None:
        """A mistake is shown in the window, where another formula or file can mend it."""
        self.fit = self.figure = None
        self._display("Fitting…")
        try:
            fit = galton.fit(self.formula.get().strip() or None, self.path)
            figure = fit.plot()
        except galton.GaltonError as error:
            tell("error", str(error))
            self._display(str(error), wrap=True)
            return
        self.fit, self.figure = fit, figure
        self.formula.delete(0, "end")
        self.formula.insert(0, str(fit.model.predictors.encoding.formula))
        print(fit, flush=True)
        self._display(fit.summary())

    def _display(self, text: str, wrap: bool = False) -> None:
        self.text.configure(state="normal", wrap="word" if wrap else "none")
        self.text.replace("1.0", "end", text)
        self.text.configure(state="disabled")
        self._draw()
        self.root.update_idletasks()

    def _draw(self) -> None:
        """The plot takes the room that the summary leaves, and at least a third."""
        self.image, (width, height) = tk.PhotoImage(master=self.root), self._size
        if self.figure is not None:
            longest = max(map(self.font.measure, self.text.get("1.0", "60.0").splitlines()))
            room = max(width - longest - MARGINS, width / 3), max(height - MARGINS, 100)
            dpi = max(min(110, *(room / self.figure.get_size_inches())), 20)
            self.figure.savefig(png := io.BytesIO(), format="png", dpi=dpi)
            self.image = tk.PhotoImage(master=self.root, data=png.getvalue())
        self.picture.configure(image=self.image)

    def _resized(self, event: tk.Event) -> None:
        """Drawn again only once the dragging pauses."""
        if event.widget is self.root and (event.width, event.height) != self._size:
            if self._pending:
                self.root.after_cancel(self._pending)
            self._size, self._pending = (event.width, event.height), self.root.after(200, self._draw)

    def _saver(self, suffix: str, write: Callable[[galton.Fit, str], object]) -> Callable[[], None]:
        def save() -> None:
            if self.fit is None:
                return
            name = os.path.splitext(os.path.basename(self.path))[0] + suffix
            if target := filedialog.asksaveasfilename(parent=self.root, initialfile=name, defaultextension=suffix):
                try:
                    require_separate([self.path], [target])
                    write(self.fit, target)
                except galton.GaltonError as error:
                    messagebox.showerror("galton", str(error), parent=self.root)

        return save
