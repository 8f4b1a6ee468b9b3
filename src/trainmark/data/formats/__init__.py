"""The readers of data sets, a format to a file, behind the table in `table.py`."""
