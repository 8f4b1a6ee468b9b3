"""From options, suites and dlbench's configs to a list of cases."""
