"""Every kernel that ships in kernels/."""

import importlib
import pkgutil

from labkit.cuda import KernelRecord

_PACKAGES_WITH_KERNELS = ("labkit.cuda", "labkit.packed", "labkit.ops")


def all_kernels() -> list[KernelRecord]:
    """The records that the modules which launch kernels list as their `KERNELS`, by file."""
    records: list[KernelRecord] = []
    for package in map(importlib.import_module, _PACKAGES_WITH_KERNELS):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            listed = getattr(importlib.import_module(found.name), "KERNELS", ())
            records += [record for record in listed if record not in records]
    return sorted(records, key=lambda record: record.file)


def kernels_by_topic() -> dict[str, list[KernelRecord]]:
    """The same records, under the names of their folders."""
    topics: dict[str, list[KernelRecord]] = {}
    for record in all_kernels():
        topics.setdefault(record.file.partition("/")[0], []).append(record)
    return topics
