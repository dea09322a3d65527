"""Under `finish-reason run`, a call that a Python program records itself is not recorded again by the proxy."""

SEEN_HEADER = "x-finish-reason-seen"

proxied: dict[str, str] = {}
"""The start of the URLs at each of the private proxy's ports, and the start of the URLs that they stand for."""


def url_behind(url: object) -> str | None:
    """Return where a request goes in the end, or None if it does not go to the private proxy."""
    text = str(url)
    return next((real + text[len(ours) :] for ours, real in proxied.items() if text.startswith(ours)), None)
