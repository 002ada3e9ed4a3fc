"""Names in any script: another installed font draws what the usual one lacks, and a note names a missing font."""

import re
import unicodedata
from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

FONT = "DejaVu Sans"

_CODE_POINT = re.compile(r"\[U\+([0-9A-F]{4,6})\]")
_FONTS = dict.fromkeys(["CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC", "FULLWIDTH"], "Noto Sans CJK")


def drawable(text: str) -> str:
    r"""`text` with the code point in place of each control character, and of each that no installed font has.

    >>> drawable("Москва\x1b")
    'Москва[U+001B]'
    """
    if text.isascii() and text.isprintable():
        return text
    return "".join(letter if _family(letter) else f"[U+{ord(letter):04X}]" for letter in text)


def fit_fonts(artist: Artist) -> str:
    """Give each text below `artist` the fonts that it needs. Returns a sentence on missing fonts, or nothing."""
    missing = set()
    for text in artist.findobj(Text):
        content = text.get_text()
        if content.isascii() and hasattr(text, "set_fontfeatures"):
            text.set_fontfeatures(["-liga"])  # A ligature, as in "chaff", makes a PDF embed its font twice.
        if not content.isascii() and (others := {_family(letter) for letter in content} - {FONT, ""}):
            text.set_fontfamily([FONT, *sorted(others)])
        missing |= {chr(code) for found in _CODE_POINT.findall(content) if (code := int(found, 16)) < 0x110000}
    letters = [letter for letter in missing if letter.isalpha()]
    scripts = {str(unicodedata.name(letter, "CJK")).split()[0] for letter in letters}
    if not scripts:
        return ""
    wanted = sorted({_FONTS.get(script, f"Noto Sans {script.title()}") for script in scripts})
    return f"[U+...] stands for a letter that no installed font has. Install {' and '.join(wanted)}, and draw again."


@cache
def _family(letter: str) -> str:
    """The family of a font that has this character; empty if there is none."""
    if unicodedata.category(letter) == "Cc":
        return ""
    if font_manager.get_font(font_manager.findfont(FONT)).get_char_index(ord(letter)):
        return FONT
    for file, font in _installed().items():
        if font.get_char_index(ord(letter)):
            font_manager.fontManager.addfont(file)
            return font.family_name
    return ""


@cache
def _installed() -> dict[str, FT2Font]:
    """Upright fonts by file, sans-serif ones first. matplotlib's own list lacks those installed after it was made."""
    fonts = {}
    for file in {*font_manager.findSystemFonts(), font_manager.findfont("STIXGeneral")}:
        try:
            font = FT2Font(file)
        except (OSError, RuntimeError):
            continue
        if font.scalable and not font.style_flags and "Last" not in font.family_name:  # Last Resort has only boxes.
            fonts[file] = font
    return dict(sorted(fonts.items(), key=lambda item: ("Sans" not in item[1].family_name, item[0])))
