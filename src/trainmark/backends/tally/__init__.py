"""Counting what an unchanged script trains on, from the events that an eager framework shows."""
