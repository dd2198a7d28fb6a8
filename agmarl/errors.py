"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file, the place and the mend; the command exits with 2."""
