"""The one kind of failure that the command line shows without a traceback."""


class UserError(Exception):
    """Something that the user can fix. The message is one line: the cause, then what to do."""
