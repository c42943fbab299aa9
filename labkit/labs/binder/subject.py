"""For a lab that is about one pasted text: settings made for one text do not stick to the next."""

import html
from dataclasses import fields, replace
from itertools import takewhile
from typing import Any

import ipywidgets as widgets

from labkit.labs.controls import describe


class Subject:
    """A new text takes the other controls back to their defaults, and an edit keeps them.

    Either way a line says so, beside a button that does the opposite: it sets `offered`.
    """

    def __init__(self, name: str) -> None:
        self.offered: dict[str, Any] = {}
        self._name = name
        self._dropped: dict[str, Any] = {}
        self.notice = widgets.HTML()
        self.button = widgets.Button(layout={"width": "auto", "flex": "none"})
        self.widget = widgets.HBox([self.button, self.notice])

    def settle(self, before: Any, params: Any) -> Any:
        """The parameters to use after a move from `before` to `params`."""
        if is_new_text(getattr(before, self._name), getattr(params, self._name)):
            self._dropped = self._settings(params) or self._dropped
            return replace(params, **self._defaults(params))
        return params

    def report(self, params: Any) -> None:
        in_force = self._settings(params)
        if in_force:
            self._dropped = {}
            self.offered, self.button.description = self._defaults(params), "Clear them"
            words = f"<b>Settings in force:</b> {html.escape(describe(params, in_force))}"
        else:
            self.offered, self.button.description = self._dropped, "Put them back"
            dropped = describe(replace(params, **self._dropped), self._dropped)
            words = f"<b>The text is new, so these were cleared:</b> {html.escape(dropped)}"
        self.notice.value = f'<span role="status">{words}</span>' if self.offered else ""
        self.widget.layout.display = None if self.offered else "none"

    def _defaults(self, params: Any) -> dict[str, Any]:
        return {each.name: each.default for each in fields(params) if each.name != self._name}

    def _settings(self, params: Any) -> dict[str, Any]:
        """Those that are not at their defaults."""
        return {
            name: getattr(params, name)
            for name, default in self._defaults(params).items()
            if getattr(params, name) != default
        }


def is_new_text(old: str, new: str) -> bool:
    """Whether one change took away most of the old text, which typing does not.

    >>> is_new_text("(64,64):(64,1)", "float tile[32][33];")
    True
    >>> is_new_text("(64,64):(64,1)", "Sw<3,3,3> o 0 o (64,64):(64,1)")
    False
    """
    old, new = old.strip(), new.strip()
    same_start = _same_start(old, new)
    same_end = _same_start(old[same_start:][::-1], new[same_start:][::-1])
    return 2 * (same_start + same_end) < len(old)


def _same_start(one: str, other: str) -> int:
    """How many characters both begin with."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))
