"""What each function means, in plain NumPy and written from the definitions.

Each operation has a module here, and all their functions are reached as `oracle.NAME`.
"""

import importlib
import inspect
import pkgutil

_modules = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]
for _module in _modules:
    globals().update(inspect.getmembers(_module, inspect.isfunction))
