"""Uncertainty of a fit: the bootstrap, the sandwich and score tests."""
