"""Estimators that minimize a loss: Kaplan-Meier weights, Buckley-James and Gehan's ranks."""
