"""`Picture`, and `show`, which makes one from anything that labkit can draw."""

import base64
import html
import inspect
import io
import sys
from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from labkit.errors import LabkitError
from labkit.paths import typed_path
from labkit.viz.canvas.links import without_links

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# Between parts of an HTML picture that stand alone, so that a lab redraws only those that change.
SECTION_BREAK = "<!-- section -->"


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing that shows itself in Jupyter and saves to a file."""

    format: Literal["svg", "png", "html"]
    content: bytes
    description: str = "picture"

    @classmethod
    def from_svg(cls, svg: str, description: str) -> "Picture":
        return cls("svg", svg.encode(), description)

    @classmethod
    def from_html(cls, markup: str, description: str) -> "Picture":
        return cls("html", markup.encode(), description)

    @classmethod
    def from_figure(cls, figure: "Figure", description: str) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
        return cls("png", buffer.getvalue(), description)

    @property
    def html(self) -> str:
        if self.format != "png":
            sections = self.content.decode().split(SECTION_BREAK)
            return SECTION_BREAK.join(
                f'<div style="overflow-x:auto">{section}</div>' for section in sections
            )
        data = base64.b64encode(self.content).decode()
        alt = html.escape(self.description)
        return f'<img alt="{alt}" style="max-width:100%" src="data:image/png;base64,{data}">'

    def save(self, path: str | Path) -> None:
        """Write the picture in its own format, or as a web page if `path` ends in .html."""
        path = typed_path(path)
        if path.suffix.lower() == ".html":
            content = f'<!doctype html><meta charset="utf-8">{self.html}'.encode()
        elif path.suffix.lower() == f".{self.format}":
            content = self.content
        else:
            endings = " or ".join(dict.fromkeys([f".{self.format}", ".html"]))
            raise LabkitError(f"This picture saves as {endings}, but the name is {path.name!r}.")
        path.write_bytes(content)

    def __repr__(self) -> str:
        return f"<Picture: {self.description}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if self.format == "png":
            return {"image/png": base64.b64encode(self.content).decode()}
        if self.format == "svg":
            # Hover text works only in HTML; code hosts show only the image.
            image = without_links(self.content.decode())
            return {"text/html": without_links(self.html), "image/svg+xml": image}
        return {"text/html": without_links(self.html)}


@singledispatch
def draw(thing: object, **options: Any) -> Picture:
    """Each module in viz/ adds its own types with `@draw.register`."""
    raise LabkitError(
        f"labkit cannot draw a {type(thing).__name__}. It draws layouts, packed tensors and its "
        "own reports; for a layout's text, call lk.parse_layout first."
    )


@draw.register
def _(thing: Picture) -> Picture:
    return thing


def text_html(text: str) -> str:
    """Text that keeps its lines and columns. Jupyter's own style would undo both."""
    style = "font-family:monospace;white-space:pre-wrap;word-break:normal;line-height:1.4"
    return (
        f'<pre class="tex2jax_ignore mathjax_ignore" style="{style};margin:4px 0">'
        f"{html.escape(text)}</pre>"
    )


def show(thing: object, **options: Any) -> Picture:
    """A picture of any layout, tensor or report. `.save(path)` writes it to a file."""
    if options:
        _check_options(thing, options)
    return draw(thing, **options)


def _check_options(thing: object, options: dict[str, Any]) -> None:
    _, *known = inspect.signature(draw.dispatch(type(thing))).parameters
    if known != ["options"] and (unknown := sorted(options.keys() - set(known))):
        raise LabkitError(
            f"The picture of a {type(thing).__name__} has no option {unknown[0]!r}. "
            f"It takes {', '.join(known) or 'none'}."
        )


def register_formatters() -> None:
    """Make everything that has a picture draw itself in a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None or not hasattr(shell, "kernel"):
        return
    for kind in draw.registry.keys() - {object, Picture}:
        shell.display_formatter.mimebundle_formatter.for_type(
            kind, lambda thing: draw(thing)._repr_mimebundle_()
        )
