"""Selection of smoothing parameters and prior variances."""
