"""Tables of coefficients, tests, contrasts and diagnostics, and the summary."""
