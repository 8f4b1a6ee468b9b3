"""The readers of data sets, a format to a file."""
