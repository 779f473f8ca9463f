"""The package's exception."""


class ModelIdError(Exception):
    """Input that modelid cannot use. The message names the file or value, and the cause."""
