"""Pictures of layouts, tensors and reports."""

import importlib
import pkgutil

from labkit.viz.picture import Picture, register_formatters, show

# Importing a module registers its drawings.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
register_formatters()

__all__ = ["Picture", "show"]
