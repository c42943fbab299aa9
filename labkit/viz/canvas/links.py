"""Names that tie a picture's cells together, so that a click on one can light the others.

A *link* is a kind and a place, such as "bank 7" or "element 3,8..15". Two links meet if their kinds
are the same and their places overlap. labkit/labs/binder/picture_view.js does the lighting.
"""

import re
from collections.abc import Iterable

Links = tuple[str, ...]

# For each kind of a cell's links, where the first one starts: {"element": (3, 8), "bank": (7,)}.
Places = dict[str, tuple[int, ...]]

SEPARATOR = ";"

_LINK = re.compile(r"(.+) ((?:-?\d+(?:\.\.-?\d+)?,?)+)")
_ATTRIBUTE = re.compile(r' data-(?:shows|groups)="[^"]*"')


def link(kind: str, *place: int | range) -> str:
    """
    >>> link("element", 3, range(8, 16)), link("bank", range(7, 8))
    ('element 3,8..15', 'bank 7')
    """
    return f"{kind} {','.join(map(_spell, place))}"


def places_of(links: Iterable[str]) -> Places:
    """
    >>> places_of(["element 3,8..15", "lane 2", "lane 9"])
    {'element': (3, 8), 'lane': (2,)}
    """
    places: Places = {}
    for found in filter(None, map(_LINK.fullmatch, links)):
        starts = (int(part.partition("..")[0]) for part in found[2].split(","))
        places.setdefault(found[1], tuple(starts))
    return places


def qualified(markup: str, kind: str, qualifier: str) -> str:
    """The drawing with its links of one kind renamed, so that they no longer meet another's.

    >>> qualified('<path data-groups="thread 5;bank 0"/>', "thread", "reading")
    '<path data-groups="reading thread 5;bank 0"/>'
    """
    start = re.compile(f'(?<=["{SEPARATOR}])(?={kind} )')
    return _ATTRIBUTE.sub(
        lambda attribute: start.sub(lambda _: f"{qualifier} ", attribute[0]), markup
    )


def without_links(markup: str) -> str:
    """Outside a lab nothing reads them, and they would double the size of a notebook."""
    return _ATTRIBUTE.sub("", markup)


def _spell(part: int | range) -> str:
    if not isinstance(part, range):
        return str(part)
    return str(part.start) if len(part) == 1 else f"{part.start}..{part[-1]}"
