"""What a lab says around its pictures, as HTML: progress and failures."""

import html
import traceback

from labkit.errors import LabkitError
from labkit.progress import Progress

STALE = "<b>Stale.</b> A control has moved since this run. Run again to bring it up to date."

_OVERLAY = "position:absolute;z-index:1;padding:2px 12px;background:var(--jp-layout-color2, #eee)"
_ALERT = "white-space:pre-wrap;line-height:1.4;border-left:4px solid #D55E00;padding:6px 10px"


def working(progress: Progress) -> str:
    """A bar with no value keeps moving by itself, however busy the kernel is."""
    filled = f' value="{progress.done}" max="{progress.total}"' if progress.total > 1 else ""
    doing = html.escape(str(progress) or "working")
    return (
        f'<span role="status"><progress{filled} style="vertical-align:middle"></progress> '
        f"{doing[0].upper()}{doing[1:]}… To stop, press ■ in the toolbar.</span>"
    )


def working_overlay(progress: Progress) -> str:
    return f'<div style="{_OVERLAY}">{working(progress)}</div>'


def interrupted(progress: Progress, way_on: str) -> str:
    when = f" while {html.escape(str(progress))}" if str(progress) else ""
    return f'<span role="alert"><b>Interrupted</b>{when}. {way_on}</span>'


def failure(error: BaseException) -> str:
    """A refusal is its message alone. Anything else is a fault, and keeps its traceback."""
    is_refusal = isinstance(error, LabkitError)
    message = str(error) if is_refusal else "".join(traceback.format_exception(error))
    return f'<pre role="alert" style="{_ALERT}">{html.escape(message)}</pre>'
