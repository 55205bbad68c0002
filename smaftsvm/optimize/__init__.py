"""Solvers of penalized regression problems, independent of censoring."""
