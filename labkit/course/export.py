"""`labkit export`: the lessons with their saved outputs, the docs and the kernels, as web pages.

The pages hold no script and fetch nothing, so they read the same from a disk and from any server.
"""

import html
import re
from collections import defaultdict
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any

from labkit.course import course_files
from labkit.course.narrow_screens import for_narrow_screens
from labkit.course.user_folder import update_folder
from labkit.viz import still

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="stylesheet" href="{root}labkit.css">
<nav><a href="{root}index.html">labkit: all lessons, docs and kernels</a></nav>
<main>
{body}
</main>
</html>
"""

_INTRODUCTION = """\
# labkit

How bits are laid out and moved on a GPU. The lessons are shown as they were last run. To move a
lab's controls or do the exercises, [install labkit](docs/install.md).
"""

_LAB_NOTE = (
    '<aside>This lab is live in JupyterLab. <a href="../docs/install.md">Install labkit</a> to '
    "move its controls.</aside>"
)

_RELATIVE_LINK = re.compile(r'(<a href=")([^"#:]+)(?=[#"])')
_HEADING = re.compile(r'<h(\d) id="[^"]*">(.*?)<a class="anchor-link".*?</h\1>')


def export_course(folder: Path) -> list[str]:
    """Write the pages, and return lines for the user. A file of theirs is never replaced."""
    bodies = {name: _body(name, source) for name, source in course_files()}
    bodies |= _kernel_folders([name for name in bodies if name.startswith("kernels/")])
    bodies["index"] = _index(bodies)
    files = {page_name(name): _page(name, body).encode() for name, body in bodies.items()}
    files["labkit.css"] = resources.files("labkit.course").joinpath("export.css").read_bytes()
    notes = update_folder(folder, files, way_out="Give another folder.")
    return [f"The course is in {len(bodies)} pages. Open {folder / 'index.html'}", *notes]


def page_name(name: str) -> str:
    """The page that a file or folder of the course becomes.

    >>> page_name("../docs/banks.md"), page_name("kernels/copy/planned.cu")
    ('../docs/banks.html', 'kernels/copy/planned.cu.html')
    """
    return re.sub(r"(\.ipynb|\.md|/)$", "", name) + ".html"


def _body(name: str, source: Path) -> str:
    text = source.read_text(encoding="utf-8")
    if source.suffix == ".ipynb":
        return _lesson(text)
    if source.suffix == ".md":
        return _from_markdown(text)
    return _from_markdown(f"# `{name}`\n\n````cuda\n{text}````")


def _lesson(text: str) -> str:
    import nbformat
    from nbconvert import HTMLExporter
    from traitlets.config import Config

    notebook = nbformat.reads(text, as_version=4)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "data" in output:
                output.data = _still(output.data)
    # Only for IPython's language does nbconvert heed a cell's magic.
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    config = Config(HighlightMagicsPreprocessor={"languages": {"%%cuda": "cuda"}})
    exporter = HTMLExporter(
        config, template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True
    )
    return exporter.from_notebook_node(notebook)[0]


def _still(data: dict[str, Any]) -> dict[str, Any]:
    """An output in the form that needs no Python behind it."""
    description = data.get("text/plain", "")
    if description == still.AS_TEXT:
        return {"text/html": data.get("text/html", still.NOTE).replace(still.NOTE, _LAB_NOTE)}
    if "image/svg+xml" in data:
        return {"text/html": data["image/svg+xml"]}  # inline, where its hover text works
    if "image/png" in data:
        source = f"data:image/png;base64,{data['image/png']}"
        return {"text/html": f'<img alt="{html.escape(description.strip("<>"))}" src="{source}">'}
    return data


def _kernel_folders(names: list[str]) -> dict[str, str]:
    links = defaultdict(list)
    for path in map(PurePosixPath, names):
        links[str(path.parent)].append(f"- [`{path.name}`]({path.parent.name}/{path.name})\n")
    return {
        folder: _from_markdown(f"# `{folder}`\n\n{''.join(lines)}")
        for folder, lines in links.items()
    }


def _index(bodies: dict[str, str]) -> str:
    parts = [_from_markdown(_INTRODUCTION)]
    for heading, folder in ("Lessons", "notebooks"), ("Docs", "docs"), ("Kernels", "kernels"):
        names = [name for name in bodies if _is_listed_under(folder, name)]
        items = (f'<li><a href="{name}">{_title(bodies[name])}</a></li>' for name in names)
        parts.append(f"<h2>{heading}</h2>\n<ul>{''.join(items)}</ul>")
    return "\n".join(parts)


def _is_listed_under(folder: str, name: str) -> bool:
    """The index leads to each folder of kernels, at any depth, and those lead to their files."""
    return name.startswith(f"{folder}/") and ".cu" not in name


def _page(name: str, body: str) -> str:
    title = _title(body)
    body = _RELATIVE_LINK.sub(lambda link: link[1] + page_name(link[2]), body)
    body = _HEADING.sub(_with_plain_anchor, body)
    return _PAGE.format(title=title, root="../" * name.count("/"), body=for_narrow_screens(body))


def _with_plain_anchor(heading: re.Match[str]) -> str:
    """Links are written for code hosts, which spell a heading's anchor in their own way."""
    level, words = heading.groups()
    anchor = re.sub(r"[^\w -]", "", html.unescape(_without_tags(words)).lower()).replace(" ", "-")
    return f'<h{level} id="{anchor}">{words}</h{level}>'


def _title(body: str) -> str:
    heading = _HEADING.search(body)
    return _without_tags(heading[2]) if heading else "labkit"


def _without_tags(markup: str) -> str:
    return re.sub(r"<[^>]*>", "", markup)


def _from_markdown(text: str) -> str:
    from nbconvert.filters import markdown2html

    return markdown2html(text)
