"""Segments for a model whose task names none, found from the modules that its tensors belong to."""

from collections.abc import Mapping

from wayside.sharing.sketch import MIN_SEGMENT


def group_by_module(sizes: Mapping[str, int], most: int) -> dict[str, list[str]]:
    """The names in each group. A run of neighbouring modules is called `first..last`."""
    modules = _modules(sizes, list(sizes), 1, sum(sizes.values()))
    runs = [[module] for module in modules]
    totals = [sum(sizes[name] for name in names) for names in modules.values()]
    while len(runs) > 1 and (len(runs) > most or min(totals) < MIN_SEGMENT):
        smallest = totals.index(min(totals))
        neighbours = [index for index in (smallest - 1, smallest + 1) if 0 <= index < len(runs)]
        left = min(smallest, min(neighbours, key=totals.__getitem__))
        runs[left : left + 2] = [runs[left] + runs[left + 1]]
        totals[left : left + 2] = [totals[left] + totals[left + 1]]
    return {
        run[0] if len(run) == 1 else f"{run[0]}..{run[-1]}": [name for each in run for name in modules[each]]
        for run in runs
    }


def _modules(sizes: Mapping[str, int], names: list[str], depth: int, total: int) -> dict[str, list[str]]:
    """The top-level children. One that holds most of the model, as a wrapper does, gives way to its own."""
    children: dict[str, list[str]] = {}
    for name in names:
        children.setdefault(".".join(name.split(".")[:depth]), []).append(name)
    modules: dict[str, list[str]] = {}
    for child, own in children.items():
        has_modules = any(name.count(".") > depth for name in own)
        if has_modules and 2 * sum(sizes[name] for name in own) > total:
            modules |= _modules(sizes, own, depth + 1, total)
        else:
            modules[child] = own
    return modules
