"""The one server that requests are passed on to, and the headers that cross the proxy."""

from __future__ import annotations

import os
import ssl
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from urllib.request import getproxies, proxy_bypass

from aiohttp import ClientMiddlewareType, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from ..sources.replies.handover import SEEN_HEADER

SLOT_HEADER, RUN_HEADER = "x-finish-reason-slot", "x-finish-reason-run"
LONGEST_HEADER = 64 * 2**10

_CONNECT_SECONDS = 30
_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# Those of one connection (RFC 9110, 7.6.1), and those that are addressed to us.
_NOT_PASSED_ON = (
    *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding"),
    *("upgrade", "host", "expect", SLOT_HEADER, RUN_HEADER, SEEN_HEADER),
)
_ADDED_BY_AIOHTTP, _ABSENT = ("Server", "Content-Type"), "absent from the upstream's reply"


class Upstream:
    """Make it inside the event loop, and close its `session`."""

    def __init__(self, base_url: str) -> None:
        url = URL(base_url)
        self._base = str(url).rstrip("/")
        self._network_proxy = _network_proxy_for(url)
        self.session = self.new_session()

    def url_of(self, request: web.Request) -> URL:
        """The request's target begins with a slash, so nothing in it can change the host."""
        return URL(self._base + request.raw_path, encoded=True)

    def new_session(self, *middlewares: ClientMiddlewareType) -> ClientSession:
        """Return a session that adds nothing to a request and changes nothing in a reply."""
        return ClientSession(
            connector=TCPConnector(limit=0, ssl=_trusting_the_network()),
            cookie_jar=DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            timeout=ClientTimeout(sock_connect=_CONNECT_SECONDS),  # how long to wait for a reply is up to the client
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
            proxy=self._network_proxy,
            middlewares=middlewares,
        )


def _network_proxy_for(url: URL) -> str | None:
    """aiohttp's `trust_env` would find it too, but would also send keys from `.netrc`."""
    proxies = {} if proxy_bypass(url.host_port_subcomponent or "") else getproxies()
    proxy = proxies.get(url.scheme) or (proxies.get("all", "").startswith("http") and proxies["all"])
    return None if not proxy else proxy if "://" in proxy else f"http://{proxy}"


@cache
def _trusting_the_network() -> ssl.SSLContext | bool:
    """Trust the authorities that the command would have trusted, had it called the provider itself."""
    if not (bundles := [path for name in _CA_VARIABLES if os.path.isfile(path := os.environ.get(name, ""))]):
        return True
    context = ssl.create_default_context()
    for path in bundles:
        with suppress(OSError):  # Node too passes over a bundle that it cannot read
            context.load_verify_locations(path)
    return context


def end_to_end(headers: CIMultiDictProxy[str], without: Iterable[str] = ()) -> CIMultiDict[str]:
    """Return the headers of a request or a reply that are meant for the other side."""
    kept = headers.copy()
    for name in (*_NOT_PASSED_ON, *without, *headers.get("connection", "").replace(",", " ").split()):
        kept.popall(name, None)
    return kept


def reply_headers(headers: CIMultiDictProxy[str], without: Iterable[str] = ()) -> CIMultiDict[str]:
    """Return a reply's headers for the client. Placeholders keep aiohttp from adding its own."""
    kept = end_to_end(headers, without)
    for name in _ADDED_BY_AIOHTTP:
        kept.setdefault(name, _ABSENT)
    return kept


async def remove_placeholders(_request: web.Request, response: web.StreamResponse) -> None:
    for name in _ADDED_BY_AIOHTTP:
        if response.headers.get(name) == _ABSENT:
            del response.headers[name]
