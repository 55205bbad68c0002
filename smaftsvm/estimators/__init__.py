"""The methods that fit terms to an outcome."""
