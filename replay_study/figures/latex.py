"""Any text as LaTeX that pdfLaTeX compiles, with no package and no font encoding."""

import re
import unicodedata
from functools import cache

_MINUS = re.compile(r"(?<![^ (])-(?=\d)")
_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # A line break would read them.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    **dict(zip("–—‘’“”", ["--", "---", "`", "'", "``", "''"], strict=True)),
}
_SYMBOLS = {
    "×": "times",
    "±": "pm",
    "·": "cdot",
    "≤": "leq",
    "≥": "geq",
    "≈": "approx",
    "→": "to",
    "∞": "infty",
    "†": "dagger",
    "ε": "varepsilon",
    "ϵ": "epsilon",
    "λ": "lambda",
    "Λ": "Lambda",
}
_GREEK = "αβγδζηθικμνξπρστυφχψωΓΔΘΞΠΣΥΦΨΩ"
"""Those whose name in Unicode is also their command."""
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_ACCENTS = {
    unicodedata.lookup(f"COMBINING {name}"): command
    for name, command in {
        "GRAVE ACCENT": "`",
        "ACUTE ACCENT": "'",
        "CIRCUMFLEX ACCENT": "^",
        "TILDE": "~",
        "DIAERESIS": '"',
        "RING ABOVE": "r",
        "CARON": "v",
        "CEDILLA": "c",
    }.items()
}
_FORMS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript", "<compat>": ""}


def escaped(text: str) -> str:
    """What plain LaTeX has no glyph for is written as its code point, such as [U+4E2D]."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(map(_character, _MINUS.sub("−", words)))


@cache
def _character(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character.isascii() and character.isprintable():
        return character
    if character in _SYMBOLS:
        return f"$\\{_SYMBOLS[character]}$"
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1]
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    if character in _LETTERS:
        return f"\\{_LETTERS[character]}{{}}"
    plain = unicodedata.normalize("NFKD", character)
    if plain[1:] in _ACCENTS and plain[0].isascii():
        return f"\\{_ACCENTS[plain[1:]]}{{{plain[0]}}}"
    if (form := unicodedata.decomposition(character).partition(" ")[0]) in _FORMS:
        return f"{_FORMS[form]}{{{escaped(plain)}}}"
    return f"{{[}}U+{ord(character):04X}]"
