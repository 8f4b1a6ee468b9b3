"""With this folder on PYTHONPATH, every controller and worker has the NumPy backend.

It waits for the catalog's import, since a worker loads the copy of trainmark that its agent has.
"""

import sys
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path


class _RegisteringLoader(SourceFileLoader):
    def exec_module(self, catalog):
        super().exec_module(catalog)
        sys.path.append(str(Path(__file__).parents[3]))
        from support.numpy_backend import register

        register(catalog.FRAMEWORKS)


class _CatalogFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "trainmark.backends.catalog":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = _RegisteringLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _CatalogFinder)
