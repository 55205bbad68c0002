"""The dataset as arrays: outcomes, covariates, weights, validation and the order of rows."""
