"""Fields of a lab's parameters that say which control sets them."""

from collections.abc import Iterable, Sequence
from dataclasses import Field, field, fields
from typing import Any, TypeVar

import ipywidgets as widgets
from traitlets import TraitError

from labkit.errors import LabkitError

T = TypeVar("T")

_NARROW_MENU_CHARACTERS = 22
_LONGEST_DESCRIBED = 80


def choice(default: T, options: Sequence[T], label: str) -> T:
    return _control(default, widgets.Dropdown, label, options=[(str(o), o) for o in options])


def slider(default: int, low: int, high: int, label: str, step: int = 1) -> int:
    return _control(default, widgets.IntSlider, label, min=low, max=high, step=step)


def number(default: int, label: str) -> int:
    """Any whole number. The lab refuses one out of range; a bounded box would silently clip it."""
    return _control(default, widgets.IntText, label)


def text(default: str, label: str, lines: int = 1, hint: str = "") -> str:
    """`hint` shows while the box is empty."""
    if lines > 1:
        return _control(default, widgets.Textarea, label, rows=lines, placeholder=hint)
    return _control(default, widgets.Text, label, placeholder=hint)


def toggle(default: bool, label: str) -> bool:
    return _control(default, widgets.Checkbox, label)


def make_control(parameter: Field[Any], value: object) -> Any:
    """The widget for one field, set to `value`."""
    kind, options = parameter.metadata["widget"], dict(parameter.metadata["options"])
    if kind is widgets.Dropdown and value not in dict(options["options"]).values():
        options["options"] = [*options["options"], (str(value), value)]
    if kind is widgets.IntSlider and isinstance(value, int):  # it would clip the value in silence
        options |= {"min": min(options["min"], value), "max": max(options["max"], value)}
    longest_entry = max((len(label) for label, _ in options.get("options", ())), default=0)
    is_wide = kind in (widgets.Text, widgets.Textarea) or longest_entry > _NARROW_MENU_CHARACTERS
    width, style = "660px" if is_wide else "328px", {"description_width": "125px"}
    layout = {"width": width, "max_width": "98%"}
    try:
        return kind(value=value, style=style, layout=layout, **options)
    except (TraitError, TypeError, ValueError):
        raise LabkitError(
            f"{parameter.name} is {value!r:.60}, but takes a value like {parameter.default!r}."
        ) from None


def set_control(control: Any, value: Any) -> None:
    """A slider is made longer if need be."""
    if isinstance(control, widgets.IntSlider):
        control.min, control.max = min(control.min, value), max(control.max, value)
    control.value = value


def describe(params: Any, names: Iterable[str]) -> str:
    """The named parameters, as their controls have them: "rows = 32; lanes walk = columns"."""
    labels = {each.name: each.metadata["options"]["description"] for each in fields(params)}
    values = {name: " ".join(str(getattr(params, name)).split()) for name in names}
    return "; ".join(
        f"{labels[name]} = {value[:_LONGEST_DESCRIBED]}{'…' * (len(value) > _LONGEST_DESCRIBED)}"
        for name, value in values.items()
        if value
    )


def _control(default: T, widget: type, label: str, **options: Any) -> T:
    metadata = {"widget": widget, "options": {"description": label, **options}}
    return field(default=default, metadata=metadata)
