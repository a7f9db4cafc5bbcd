"""Which of two labels names the event, where their words say so."""

import re
import unicodedata


def _plain(text: str) -> str:
    """Without case, width or the accents of Latin letters, which people often leave off."""
    decomposed = unicodedata.normalize("NFKD", text.replace("−", "-")).casefold()
    return unicodedata.normalize("NFC", re.sub(r"(?<=[a-zα-ω])[\u0300-\u036f]", "", decomposed))


def _set(words: str) -> frozenset[str]:
    return frozenset(_plain(words).split())


YES = _set(
    "yes true case cases positive pos present ja oui sí sì sim da tak ano áno igen evet kyllä taip jā ya ndiyo có "
    "wahr vrai verdadero verdadeiro vero waar positiv positif positivo positiva positief да так ναι כן نعم بله "
    "हाँ हां jah ใช่ 是 是的 有 阳性 陽性 はい あり 有り 예 네 있음 양성"
)
NO = _set(
    "no not non none never neither without negative neg false absent absence free nil didnt doesnt dont isnt "
    "wasnt hasnt cannot nein nicht kein keine keiner keinen nie ohne falsch negativ pas sans aucun aucune "
    "jamais faux négatif não nunca nenhum nenhuma sem sin ningún ninguno ninguna falso negativo negativa "
    "ausente senza nessun nessuno nessuna assente nee neen niet geen zonder nooit onwaar negatief nej nei ikke "
    "inte ej ingen uden uten utan ei ne bez brak nu fără nem nincs hayır hayir yok değil tidak bukan tanpa "
    "hapana không chưa нет не без ні немає όχι δεν nem nincs χωρίς μη לא ללא لا غير بدون خیر नहीं 안 못 "
)
# Scripts that put no spaces round a word.
NO_WITHIN = re.compile("[未无無没沒非否]|不(?!良)|[阴陰]性|いいえ|なし|ない|ません|せず|아니|없|않|음성|ไม่")
PREFIXES = _set("un non not no in im il ir dis des a an on o u ne nie nicht ikke epä не без 미 비 무 불 부 不")
SUFFIXES = _set("less free frei los vrij")
PAIRS = {  # (the other, the event), which mean this only side by side
    *zip("0nnnnff", "1yjsotv", strict=True),
    ("-", "+"),
    ("阴", "阳"),
    ("normal", "abnormal"),
    ("正常", "异常"),
    ("对照", "病例"),
    ("对照组", "病例组"),
}
_CODE = re.compile(r"^\W*(?:-?\d+\s*[-.:=)\]_、\s]|[a-z][.)])\W*(?=[^\W\d])")  # as in "2. No"


def plain_event(first: str, second: str) -> int | None:
    """0 or 1; None where neither is plainly the event."""
    a, b = _words(first), _words(second)
    for says_event in (_is_paired, _is_negated_by, _answers_yes, _has_fewer_negations, _says_yes):
        if (chosen := says_event(b, a)) != says_event(a, b):
            return int(chosen)
    return None


def _words(label: str) -> list[str]:
    text = _CODE.sub("", _plain(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", label.strip())))
    sign = re.search(r"([-+])\)?$", text)  # as in HIV+ and HER2(-)
    words = re.findall(r"[^\s!-/:-@[-`{-~–—、。]+", re.sub("['’]", "", text))
    return [*words, sign[1]] if sign else words


def _is_paired(label: list[str], other: list[str]) -> bool:
    return bool(label and other) and label[:-1] == other[:-1] and (other[-1], label[-1]) in PAIRS


def _is_negated_by(label: list[str], other: list[str]) -> bool:
    """Whether the other is this label, but for an affix on a word."""
    own, added = ("".join(word for word in x if word not in y) for x, y in ((label, other), (other, label)))
    if len(own) < (3 if own.isascii() else 2):
        return False
    return added.removesuffix(own) in PREFIXES if added.endswith(own) else added.removeprefix(own) in SUFFIXES


def _answers_yes(label: list[str], _: list[str]) -> bool:
    """As "Yes, but not daily" does, and "case not found" doesn't."""
    return not YES.isdisjoint(label[:1]) and NO.isdisjoint(label[1:2])


def _says_yes(label: list[str], _: list[str]) -> bool:
    return not YES.isdisjoint(label)


def _has_fewer_negations(label: list[str], other: list[str]) -> bool:
    return _negations(label) < _negations(other)


def _negations(words: list[str]) -> int:
    return sum(word in NO or word == "-" or len(NO_WITHIN.findall(word)) or _starts_with_non(word) for word in words)


def _starts_with_non(word: str) -> bool:
    return word.startswith(("non", "nicht")) and len(word) > 6
