"""Evaluation that refits a model: cross-validation and model comparison."""
