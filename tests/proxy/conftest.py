from contextlib import ExitStack
from itertools import count

import pytest

from support import scripted
from support.proxies import proxying


@pytest.fixture(scope="module")
def upstream():
    with scripted.serving() as server:
        yield server


@pytest.fixture(scope="module")
def proxy_with(upstream, tmp_path_factory):
    """Give the proxy that has these options, with an empty audit file. A module's tests share it."""
    proxies, numbers, folder = {}, count(), tmp_path_factory.mktemp("proxies")

    def get(*options):
        if options not in proxies:
            proxies[options] = stack.enter_context(proxying(upstream.url, folder / f"{next(numbers)}.jsonl", *options))
        proxies[options].audit.write_text("")
        return proxies[options]

    with ExitStack() as stack:
        yield get


@pytest.fixture
def proxy(proxy_with):
    return proxy_with()
