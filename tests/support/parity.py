"""Whether what a Python function returns has the fields of its command's JSON."""

from collections.abc import Mapping


def unlike(document, found, path="", values=True):
    """The places in the JSON where the object has no such attribute, or another value."""
    if isinstance(document, dict) and found is not None:
        faults = []
        for name, value in document.items():
            if isinstance(found, list) and name == "results":
                faults += unlike(value, found, name, values)
            elif isinstance(found, Mapping):
                faults += unlike(value, found[name], f"{path}[{name}]", values) if values else []
            elif hasattr(found, name):
                faults += unlike(value, getattr(found, name), f"{path}.{name}", values)
            elif (path, name) != ("", "format"):
                faults.append(f"{path}.{name}")
        return faults
    if isinstance(document, list) and isinstance(found, list | tuple):
        if values and len(document) != len(found):
            return [path]
        pairs = zip(document, found, strict=False)
        return [fault for value, item in pairs for fault in unlike(value, item, path, values)]
    return [path] if values and document != found else []
