"""From what `run` is given, be it models, a suite or a dlbench config, to a `Suite`."""
