"""Knowing when a copy that was made from GPU memory may be out of date.

A packed tensor reports each assignment. Raw memory cannot, so it is reported when it is handed out,
and is trusted again only when nobody else holds it. When in doubt, a copy counts as out of date.
"""

import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from labkit.cuda.border.owners import Stored, array_of, is_cupy_array
from labkit.cuda.device import cupy


class Watch:
    """Whoever copies the parts sets `is_fresh`. Anything that may change one of them clears it."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self.is_fresh = False
        for part in parts:
            _record_of(array_of(part)).watches.add(self)


@dataclass
class _Record:
    array: weakref.ref[Any]  # removes the record when the array goes
    watches: weakref.WeakSet[Watch] = field(default_factory=weakref.WeakSet)
    is_exposed: bool = False


_RECORDS: dict[int, _Record] = {}  # by the id of a CuPy array


def _record_of(array: Any) -> _Record:
    if id(array) not in _RECORDS:
        _RECORDS[id(array)] = _Record(weakref.ref(array, partial(_RECORDS.pop, id(array))))
    return _RECORDS[id(array)]


def note_write(array: Any) -> None:
    if record := _RECORDS.get(id(array)):
        for watch in list(record.watches):
            watch.is_fresh = False


def expose(storage: Any) -> None:
    """Note that a user has a packed tensor's raw memory, and may write to it at any time."""
    if is_cupy_array(storage):
        _record_of(storage).is_exposed = True
        note_write(storage)


def is_in_other_hands(fetch: Callable[[], Any]) -> bool:
    """Whether the part that `fetch` gives can be written with no word to its watches.

    It takes a function because it counts the references to the part, and an argument would be one.
    """
    if not isinstance(fetch(), Stored):
        return _is_shared(fetch)
    record = _record_of(fetch()._storage)
    if record.is_exposed and isinstance(fetch()._storage.data.mem, cupy().cuda.memory.PooledMemory):
        record.is_exposed = _is_shared(lambda: fetch()._storage)
    return record.is_exposed


def _is_shared(fetch: Callable[[], Any]) -> bool:
    """Whether anything leads to an array's memory but the array's one holder."""
    control = object()  # it has one holder too, and shows what the counting itself adds
    links = [control, *_links_to_memory(fetch())]
    # Each entry stands for a reference that is accounted for, and is another itself.
    entries = Counter(map(id, links))
    expected, *found = [sys.getrefcount(link) - 2 * entries[id(link)] for link in links]
    return max(found) > expected


def _links_to_memory(array: Any) -> list[Any]:
    """What the array's holder refers to, and so on down to the memory: an entry a reference."""
    arrays = [array] if array.base is None else [array, array.base]
    pointers = [each.data for each in arrays if is_cupy_array(each)]
    return [*arrays, *pointers, *(pointer.mem for pointer in {id(p): p for p in pointers}.values())]


class HandedOut:
    """An attribute that holds a plain array. Whoever reads the attribute may write to the array."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        if owner is None:
            return self
        array = vars(owner)[self._name]
        note_write(array)  # which a packed tensor, having no record of its own, ignores
        return array

    def __set__(self, owner: Any, array: Any) -> None:
        vars(owner)[self._name] = array
