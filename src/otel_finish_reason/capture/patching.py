"""Hook each HTTP client when the application imports it, and not before."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from ..tracing.faults import report

_CLIENTS = {
    "httpx": ("httpx._client", "httpx"),
    "httpx2": ("httpx2._client", "httpx"),
    "requests": ("requests.sessions", "requests"),
    "aiohttp": ("aiohttp.client", "aiohttp"),
    "botocore": ("botocore.endpoint", "botocore"),
    "aiobotocore": ("aiobotocore.endpoint", "aiobotocore"),
    "lm15": ("lm15.transports", "lm15"),
    "dspy": ("dspy._vendor.lm15.transports", "lm15"),
}
"""For each package, the module to hook and the file in `clients` that knows how."""

# There is no lock here. A hook runs under the import lock, so it must not wait for a thread that may be importing.
_is_on = False
_awaited: set[str] = set()
_wrappers: dict[tuple[type, str], Any] = {}


class _Lookout:
    """Notices that a client's package is being imported.

    `wrapt` takes as long to import as all of this package, so it too waits until there is a client to hook. Finders
    run under a global lock, where importing it could deadlock with another thread, so that is left to a loader.
    """

    _is_asking_others = False

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _CLIENTS or not _is_on or cls._is_asking_others or name in sys.modules:
            return None
        cls._is_asking_others = True
        try:
            spec = find_spec(name)
        finally:
            cls._is_asking_others = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Asks for a client's hook, then hands the package back to its own loader."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_loader"), name)

    def exec_module(self, package: Any) -> None:
        package.__loader__ = package.__spec__.loader = self._loader
        _await_module(package.__name__)
        self._loader.exec_module(package)


def patch_clients() -> None:
    global _is_on
    _is_on = True
    if _Lookout not in sys.meta_path:
        sys.meta_path.insert(0, _Lookout)
    for package in _CLIENTS:
        if package in sys.modules:
            _await_module(package)


def restore_clients() -> None:
    global _is_on
    _is_on = False
    for (owner, name), wrapper in list(_wrappers.items()):
        original = wrapper.__wrapped__
        if vars(owner).get(name) is wrapper:  # under someone else's wrapper, ours stays and does nothing
            setattr(owner, name, original)
            del _wrappers[owner, name]


def _await_module(package: str) -> None:
    if package not in _awaited:
        from wrapt import register_post_import_hook

        _awaited.add(package)
        register_post_import_hook(_patch, _CLIENTS[package][0])  # it runs at once if the module has been imported


def _patch(module: ModuleType) -> None:
    _awaited.discard(package := module.__name__.partition(".")[0])
    if not _is_on:
        return
    try:
        for hook in import_module(f".clients.{_CLIENTS[package][1]}", __package__).hooks(module):
            wrapper = hook.wrap(vars(hook.owner)[hook.name])
            if _wrappers.setdefault((hook.owner, hook.name), wrapper) is wrapper:
                setattr(hook.owner, hook.name, wrapper)
    except Exception as error:
        report(f"hooking into {package}", error)
