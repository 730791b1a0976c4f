"""The errors that bad input causes. They stand apart so that the command starts without pandas."""


class WorkbenchError(Exception):
    """Bad input or usage. The message says where, what, and what to do next."""


class FormatError(WorkbenchError):
    """A file is not what it should be."""


class NothingToShow(WorkbenchError):
    """The input cannot feed a view. The message is one line on how to capture what the view needs."""
