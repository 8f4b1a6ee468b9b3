"""Runs declared rows one at a time, and saves each as it ends."""
