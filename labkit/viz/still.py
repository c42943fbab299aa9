"""The picture of a lab that a notebook keeps, for when there is no kernel behind it."""

import base64
import html
import re

from labkit.viz.canvas.links import without_links
from labkit.viz.picture import SECTION_BREAK

AS_TEXT = "(An interactive lab: run this cell in JupyterLab to use it.)"
NOTE = "<p><i>This is a saved picture of the lab. Run this cell to use its controls.</i></p>"

# The output before the still is the live lab. With no kernel, it would say "model not found".
_HIDE_THE_DEAD_LAB = (
    "<style>.jp-OutputArea-child:has(+ * .labkit-still[class*=still-]):not(:has(.labkit-lab))"
    "{display:none}</style>"
)
_SVG = re.compile(r'<svg [^>]*?aria-label="([^"]*)"[^>]*?style="([^"]*)">.*?</svg>', re.DOTALL)
_HOVER_TEXT = re.compile(r"<title>[^<]*</title>")
_OWN_CLASS = re.compile(r" labkit-still-\w+")


def still_html(own_class: str, settings: str, pictures: str) -> str:
    """Drawings become images, since a notebook that is not trusted loses its inline SVG."""
    images = _SVG.sub(_as_image, pictures).replace(SECTION_BREAK, "")
    return (
        f'<div class="labkit-still {own_class}">{_HIDE_THE_DEAD_LAB}{NOTE}'
        f'<p class="tex2jax_ignore mathjax_ignore"><small>{html.escape(settings)}</small></p>'
        f"{images}</div>"
    )


def standing_alone(still: str) -> str:
    """Without what ties it to one live lab."""
    return _OWN_CLASS.sub("", still.replace(_HIDE_THE_DEAD_LAB, ""), count=1)


def _as_image(svg: re.Match[str]) -> str:
    data = base64.b64encode(_HOVER_TEXT.sub("", without_links(svg[0])).encode()).decode()
    return f'<img alt="{svg[1]}" style="{svg[2]}" src="data:image/svg+xml;base64,{data}">'
