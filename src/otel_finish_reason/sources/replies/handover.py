"""Under `finish-reason run`, a call that a Python program records itself is not recorded again by the proxy."""

import re

SEEN_HEADER = "x-finish-reason-seen"
_LOOPBACK = re.compile(r"^http://(?:[^/]*@)?(?:localhost|127\.0\.0\.1)")

proxied: dict[str, str] = {}
"""The start of the URLs at each of the private proxy's ports, and the start of the URLs that they stand for."""


def url_behind(url: object) -> str | None:
    """Return where a request goes in the end, or None if it does not go to the private proxy."""
    text = _LOOPBACK.sub("http://127.0.0.1", str(url))
    return next((real + text[len(ours) :] for ours, real in proxied.items() if text.startswith(ours)), None)
