"""Rebuild notebooks/NN_topic.ipynb, outputs included, from notebooks/src/NN_topic.py.

Usage: python notebooks/build.py [NN ...]
"""

import os
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient

from labkit.viz.still import standing_alone

FOLDER = Path(__file__).resolve().parent
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def build(source: Path) -> None:
    notebook = jupytext.read(source)
    notebook.metadata = {"kernelspec": KERNEL}
    NotebookClient(notebook, timeout=300, record_timing=False, store_widget_state=False).execute()
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"  # random ones would change on every build
        cell.metadata.pop("lines_to_next_cell", None)
        if "outputs" in cell:  # a live lab means nothing without its kernel, and its still follows
            cell.outputs = [out for out in cell.outputs if WIDGET_VIEW not in out.get("data", {})]
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if "text/html" in data:
                data["text/html"] = standing_alone(data["text/html"])
            if "image/svg+xml" in data:
                data.pop("text/html", None)  # the same drawing, in a form that code hosts strip
    nbformat.write(notebook, FOLDER / f"{source.stem}.ipynb")


if __name__ == "__main__":
    for path in sorted((FOLDER / "src").glob("*.py")):
        if path.stem.startswith(tuple(sys.argv[1:]) or ""):
            print(f"Building {path.stem}", flush=True)
            with tempfile.TemporaryDirectory() as nobodys_progress:
                os.environ["LABKIT_PROGRESS_DIR"] = nobodys_progress
                build(path)
