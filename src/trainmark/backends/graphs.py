"""The phase of each operator in a step that runs as one graph."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from trainmark.backends.breakdown import Phase


def phases_by_flow(
    inputs: Mapping[str, Iterable[str]], tagged: Mapping[str, Phase], gradients: Iterable[str]
) -> dict[str, Phase]:
    """Names mark the backward pass, but an update has any name. It is what follows the gradients.

    Those that come before every gradient, and have no tag, are left out.
    """
    backward = [name for name, phase in tagged.items() if phase == "backward"]
    later, earlier = following(inputs, gradients), _reached(backward, inputs)
    found: dict[str, Phase] = {name: "backward" if name in earlier else "update" for name in later}
    # Such as the decay of a moment, which needs no gradient and serves only the update.
    updating = [name for name, phase in found.items() if phase == "update" and name not in tagged]
    serving: dict[str, Phase] = dict.fromkeys(_reached(updating, inputs) - earlier, "update")
    return {**serving, **found, **tagged}


def following(inputs: Mapping[str, Iterable[str]], starts: Iterable[str]) -> set[str]:
    """Those operators, and all that depend on them."""
    users: dict[str, list[str]] = defaultdict(list)
    for name, sources in inputs.items():
        for source in sources:
            users[source].append(name)
    return _reached(starts, users)


def _reached(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    seen = set(starts)
    waiting = list(seen)
    while waiting:
        fresh = set(edges.get(waiting.pop(), ())) - seen
        seen |= fresh
        waiting += fresh
    return seen
