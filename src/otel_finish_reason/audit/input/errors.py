"""What can be wrong with input, and the limits on it."""

LIMIT = 128 << 20
"""The most bytes in one line, JSON document or message, after decompression."""
MOST_OBJECTS = 5_000_000
"""The most objects and arrays in one line or JSON document. Each takes far more memory than its text."""


class Damaged(Exception):
    """One line, document or message cannot be read. The others still can."""


class Refused(Exception):
    """A file cannot be read, from here on or at all."""


def describe(error: OSError) -> str:
    return f"cannot be read: {error.strerror or error}"


def too_large(what: str) -> Refused:
    return Refused(f"{what} is over the limit of {LIMIT >> 20} MiB; the rest of the file was not read")
