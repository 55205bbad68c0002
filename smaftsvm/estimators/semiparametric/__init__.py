"""The default estimator: rank-score coefficients, and regularized departures from them."""
