"""One module a parser, with `SEEDS` and `check(content, folder)`. Any exception from `check` is a finding."""

import pkgutil

NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__))
