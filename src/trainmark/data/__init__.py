"""Finding, checking and reading data sets, and making batches."""
