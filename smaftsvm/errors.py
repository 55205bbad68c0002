"""The exception for invalid input."""


class InputError(ValueError):
    """A formula, data set or option that cannot be used; the message names the cause."""
