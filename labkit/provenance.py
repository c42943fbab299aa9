"""How a figure that has just been measured says so.

A notebook keeps its outputs, so the words must stay true for whoever opens it later.
"""

import datetime

FRESH = "recorded when this ran"


def fresh_provenance(machine: str) -> str:
    """
    >>> fresh_provenance("NVIDIA H100")  # doctest: +ELLIPSIS
    'recorded when this ran: NVIDIA H100, 2...'
    """
    return f"{FRESH}: {machine}, {datetime.date.today().isoformat()}"
