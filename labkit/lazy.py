"""Loading a package's parts when they are first named, which keeps `import labkit` quick."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def on_first_use(package: str, homes: Mapping[str, str] | None = None) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. It loads a submodule, or a name from its module in `homes`."""

    def load(name: str) -> Any:
        if homes and name in homes:
            found = getattr(import_module(homes[name]), name)
        elif name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            found = import_module(f"{package}.{name}")
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, found)
        return found

    return load
