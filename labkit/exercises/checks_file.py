"""The JSON file beside a handout's notebook: tasks, stubs, cases and results, but no solutions."""

import base64
import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.exercises.cases import CaseJudge, Checks
from labkit.exercises.exercise import Exercise
from labkit.layout import AnyLayout, Swizzle, parse_layout
from labkit.viz import Picture, show

_FORMAT = 1
_TEXTS = ("name", "language", "stub", "title", "task", "hints")


def checks_text(own: Sequence[Exercise], from_course: Sequence[Exercise]) -> str:
    """The course's exercises are only named, since every student's labkit has them."""
    content = {
        "format": _FORMAT,
        "from_course": [exercise.name for exercise in from_course],
        "exercises": [_entry(exercise) for exercise in own],
    }
    return json.dumps(content, indent=1)


def read_checks(path: Path, course: Mapping[str, Exercise]) -> list[Exercise]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != _FORMAT or not course.keys() >= set(content["from_course"]):
            raise LabkitError(f"{path.name} was made by another version of labkit. Upgrade yours.")
        named = [replace(course[name], shows_solution=False) for name in content["from_course"]]
        return named + [_exercise(entry) for entry in content["exercises"]]
    except LabkitError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise LabkitError(
            f"{path.name} is damaged, or is not a handout's file ({error!r:.100}). Fetch it again."
        ) from None


def _entry(exercise: Exercise) -> dict[str, Any]:
    if not isinstance(exercise.judge, CaseJudge):
        raise LabkitError(
            f"{exercise.name} has only a judge, whose code could give the solution away. Add "
            "`cases=[...]`, for students to check themselves against. Marking will use both."
        )
    try:
        checks = _stored(vars(exercise.judge.for_students))
    except TypeError as error:
        raise LabkitError(
            f"A case or a result of {exercise.name} holds {error}, which a handout cannot store. "
            "Use numbers, text, NumPy arrays, layouts and swizzles, or lists and dicts of those."
        ) from None
    return {
        **{name: getattr(exercise, name) for name in _TEXTS},
        "without": [_import_name(function) for function in exercise.without],
        "picture": show(exercise.picture()).html if exercise.picture else None,
        "checks": checks,
    }


def _exercise(entry: Mapping[str, Any]) -> Exercise:
    picture = entry["picture"] and Picture.from_html(entry["picture"], entry["title"])
    return Exercise(
        **{name: entry[name] for name in _TEXTS},
        solution="",
        shows_solution=False,
        judge=Checks(**_restored(entry["checks"])),
        without=[pkgutil.resolve_name(name) for name in entry["without"]],
        picture=(lambda: picture) if picture else None,
    )


def _import_name(function: Callable[..., Any]) -> str:
    function = inspect.unwrap(function)
    if not (inspect.isfunction(function) and function.__module__.startswith("labkit.")):
        raise LabkitError(f"`without` lists {function!r:.60}, but takes only labkit's functions.")
    return f"{function.__module__}:{function.__qualname__}"


def _stored(value: Any) -> Any:
    """What JSON lacks becomes `{kind: content}`, so that an answer gets the very same types."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        if value.dtype.names or value.dtype.kind in "SU":
            raise TypeError(f"an array of {value.dtype}")
        return {kind: [value.dtype.name, value.shape, _stored(value.tobytes())]}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, AnyLayout):
        return {"layout": str(value)}
    if isinstance(value, Swizzle):
        return {"swizzle": list(astuple(value))}
    if isinstance(value, Mapping):
        return {"dict": [_stored(list(item)) for item in value.items()]}
    if isinstance(value, list):
        return [_stored(each) for each in value]
    if isinstance(value, tuple | set):
        return {"tuple" if isinstance(value, tuple) else "set": _stored(list(value))}
    raise TypeError(f"a {type(value).__name__}")


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return [_restored(each) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    return _MAKERS[kind](_restored(content))


def _array(content: list[Any]) -> np.ndarray:
    dtype, shape, data = content
    return np.frombuffer(data, dtype).reshape(shape).copy()


_MAKERS: dict[str, Callable[[Any], Any]] = {
    "array": _array,
    "scalar": lambda content: _array(content)[()],
    "bytes": base64.b64decode,
    "layout": parse_layout,
    "swizzle": lambda numbers: Swizzle(*numbers),
    "dict": dict,
    "tuple": tuple,
    "set": set,
}
