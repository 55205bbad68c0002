"""Partial least squares and ridge regression inside the Buckley-James loop."""
