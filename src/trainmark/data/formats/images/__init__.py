"""Images that each have a file, labelled by their folders, their names or a table."""
