"""Links, the transformation of the residuals, and the error distributions that fits keep."""
