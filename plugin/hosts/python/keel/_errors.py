import re

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Control characters become escapes, so that a name from a file cannot drive the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


class Error(RuntimeError):
    """Anything that Keel raises. Raised as itself, it means that a valid request failed to run."""

    __module__ = "keel"

    def __init__(self, message: str = "") -> None:
        super().__init__(printable(message))


class InputError(Error, ValueError):
    """The caller's file, tensor, property or argument is at fault."""

    __module__ = "keel"


class Cancelled(Error):
    """The inference was stopped by `InferRequest.cancel`."""

    __module__ = "keel"
