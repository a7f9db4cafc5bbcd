"""Text for LaTeX that compiles under pdflatex with no package, and reads the same under XeLaTeX."""

import re
import unicodedata

from galton.terminal import printable


def _pairs(table: str) -> dict[str, str]:
    return {entry[0]: entry[1:] for entry in table.split()}


_MATHEMATICS = _pairs(r"""
    ≥\geq ≤\leq ⩾\geq ⩽\leq ≧\geq ≦\leq ≠\neq ≈\approx ≃\simeq ≅\cong ≡\equiv ∼\sim 〜\sim ≪\ll ≫\gg ∝\propto
    −- ±\pm ∓\mp ×\times ÷\div ·\cdot ⋅\cdot ∙\cdot ∗\ast ∕/ ⁄/ ∞\infty √\surd ∑\Sigma ∏\Pi ∫\int ∂\partial ∆\Delta
    ∈\in ∉\notin ∩\cap ∪\cup ⊂\subset ⊃\supset ∅\emptyset ∧\wedge ∨\vee ¬\neg ′' ″'' °^\circ ✓\surd ✔\surd ✗\times
    →\rightarrow ←\leftarrow ↑\uparrow ↓\downarrow ↔\leftrightarrow ⇒\Rightarrow ★\star ●\bullet ○\circ µ\mu
    α\alpha β\beta γ\gamma δ\delta ε\varepsilon ϵ\epsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa λ\lambda μ\mu ν\nu ξ\xi
    οo π\pi ρ\rho ς\varsigma σ\sigma τ\tau υ\upsilon φ\varphi ϕ\phi χ\chi ψ\psi ω\omega
    Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega
""")
_T1_SYMBOLS = _pairs(r"""
    «\guillemotleft »\guillemotright ‹\guilsinglleft ›\guilsinglright ‚\quotesinglbase „\quotedblbase
    Ð\DH ð\dh Þ\TH þ\th Đ\DJ đ\dj Ŋ\NG ŋ\ng
""")  # LaTeX's default font encoding lacks these, and the ogonek
_OGONEKS = dict(zip("ĄąĘęĮįǪǫŲų˛", "AaEeIiOoUu~", strict=True))
_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "{}$&#%_"}
    | {char: "{" + char + "}" for char in "[]*`"}  # these mean something after \\, or in a ligature
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "‐": "-", "‑": "-", "‒": "--"}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
    | {char: f"${command}$" for char, command in _MATHEMATICS.items()}
    | {char: rf"\UseTextSymbol{{T1}}{{{command}}}" for char, command in _T1_SYMBOLS.items()}
    | {char: rf"\UseTextAccent{{T1}}{{\k}}{{{letter}}}" for char, letter in _OGONEKS.items()}
)
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}

_SHOW_CODES = r"""% pdflatex prints a character that it has no font for as its code. XeLaTeX or LuaLaTeX can print it.
\makeatletter\def\UTFviii@undefined@err#1{\expandafter\galton@code\string#1\relax}%
\def\galton@code#1:#2\relax{[\expandafter\UTFviii@hexcodepoint\expandafter{\the\numexpr\decode@UTFviii#2\relax}]}\makeatother"""


def escape(text: str) -> str:
    escaped = re.sub(r"-(?=-)", "-{}", "".join(map(_character, unicodedata.normalize("NFC", printable(text)))))
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)


def _character(char: str) -> str:
    """One that is a form of others, such as ₂, ℃, ⅓ or Ⅳ, is written as those."""
    kind = unicodedata.decomposition(char).partition(" ")[0]
    if ord(char) in _ESCAPES or not kind.startswith("<") or char in "´¨¯¸":
        return char.translate(_ESCAPES)
    plain = unicodedata.normalize("NFKC", char).translate(_ESCAPES)
    return f"{_SCRIPTS[kind]}{{{plain}}}" if kind in _SCRIPTS else " " * (kind == "<fraction>") + plain


def preamble(body: list[str]) -> list[str]:
    """Lines to go before these, in the same environment."""
    return [_SHOW_CODES] * any(char > "ÿ" for line in body for char in line)
