"""What an exported page needs on a phone, beyond export.css. None of it is a script."""

import base64
import re

_WIDEST_THAT_FITS = 420  # pixels; a wider picture shrinks until its words are hard to read

_SVG_IMAGE = re.compile(r'<img [^>]*src="data:image/svg\+xml;base64,([^"]*)"[^>]*>')
_PICTURE = re.compile(r'<svg [^>]*?\bwidth="(\d+).*?</svg>|<img [^>]*>', re.DOTALL)
_CAPTION = re.compile(r"<desc>([^<]*)</desc>")
_PREFORMATTED = re.compile(r"<pre\b([^>]*>)(.*?</pre>)", re.DOTALL)
# A gap inside a line, or a line that is only a caret.
_IN_COLUMNS = re.compile(r"\S {3,}\S|^ *\^$", re.MULTILINE)


def for_narrow_screens(body: str) -> str:
    body = _SVG_IMAGE.sub(lambda image: base64.b64decode(image[1]).decode(), body)
    return _PREFORMATTED.sub(_with_columns_kept, _PICTURE.sub(_enlargeable, body))


def _enlargeable(picture: re.Match[str]) -> str:
    """It is shown whole, until a tap ticks its box. Its caption is repeated as ordinary text."""
    if picture[1] and int(picture[1]) <= _WIDEST_THAT_FITS:
        return picture[0]
    lines = "\n".join(_CAPTION.findall(picture[0])).splitlines()
    caption = "".join(f'<span class="caption">{line}</span>' for line in lines)
    return (
        f'<label class="picture"><span>{picture[0]}</span>'
        f'<small><input type="checkbox"> Enlarge</small></label>{caption}'
    )


def _with_columns_kept(block: re.Match[str]) -> str:
    """Other text wraps, but that would scramble a table."""
    is_in_columns = _IN_COLUMNS.search(re.sub(r"<[^>]*>", "", block[2]))
    return f"<pre data-columns{block[1]}{block[2]}" if is_in_columns else block[0]
