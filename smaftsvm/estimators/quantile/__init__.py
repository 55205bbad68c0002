"""Censored kernel quantile regression."""
