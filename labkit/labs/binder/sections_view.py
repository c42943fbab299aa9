"""An HTML view that sends the browser only the sections that have changed."""

import ipywidgets as widgets

from labkit.viz.picture import SECTION_BREAK


class SectionsView:
    """`value` is the whole HTML. An unchanged section also stays as the user folded it."""

    def __init__(self) -> None:
        self.widget = widgets.VBox()
        self._value = ""

    @property
    def value(self) -> str:
        return self._value

    @value.setter
    def value(self, markup: str) -> None:
        self._value = markup
        sections = markup.split(SECTION_BREAK)
        missing = len(sections) - len(self.widget.children)
        self.widget.children += tuple(widgets.HTML(layout={"margin": "0"}) for _ in range(missing))
        for number, view in enumerate(self.widget.children):
            view.value = sections[number] if number < len(sections) else ""
