"""Plots of effects, predictions, diagnostics and tuning; matplotlib is imported lazily."""
