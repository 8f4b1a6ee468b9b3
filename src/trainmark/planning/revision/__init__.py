"""`--revision`: the user's code as of one commit, in a temporary checkout."""
