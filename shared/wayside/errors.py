"""The error that reaches users as a message instead of a traceback."""


class InputError(Exception):
    """A mistake that the user can mend. The text names the cause, and commands exit 2 with it."""
