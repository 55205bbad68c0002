"""Estimands of a fit, and their confidence intervals."""
