"""Counts the steps of a script that trains with Keras, on whichever framework Keras runs."""
