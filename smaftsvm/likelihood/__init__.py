"""The log likelihood of every outcome, with its derivatives."""
