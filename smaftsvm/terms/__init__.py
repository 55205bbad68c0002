"""Linear and kernel terms, fitted to the training data and evaluated on new data."""
