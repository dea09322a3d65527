"""`scope()`: what a user says about the calls in a block."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import Token
from typing import Any, TypeVar, cast
from weakref import ref

from opentelemetry import context

from ..contract.facts import as_name
from ..contract.labels import bounded
from . import entries, guard
from .decorating import wrap_in_scope
from .entries import KEY, Block, Entry, Scope, current_entry
from .guard import OnCut, check_options, check_retry
from .recorder import recorders

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NO_SCOPE = Entry()


class scope:
    """Describe the model calls that start inside a block, and collect their records.

    Use it as `with`, as `async with`, or as a decorator on a function, a coroutine or either kind of generator. Any
    number of threads and tasks can be inside one such object at once, each in a block of its own. Scopes nest, and an
    inner one keeps what it does not set. A scope goes wherever the OpenTelemetry context goes in this process: into
    asyncio tasks, and into threads that are handed the context.

    Args:
        run_id: the record's `parent_run_id`.
        slot: your name for the model's job, such as `coder`.
        labels: further labels for each record.
        expect_cut: True says that replies here are cut on purpose, so that a cut raises nothing and fails no gate.
        on_cut: `"record"` only records a cut. `"raise"` raises `TruncatedReply` for a reply that is
            truncated, is dropped or leaves a tool call open. `"raise_on_tool_call"` lets cut prose through. `"retry"`
            sends the request again with a higher cap, and raises only where that cannot help. It holds each stream
            back until it has ended. Where no scope sets it, `instrument()`'s holds.
        max_cap: the highest cap that may be sent in place of the application's. After a cut, later calls in the slot
            start from what its recent replies needed. `"retry"` needs it, here or further out.

    Raises:
        ValueError: an option is wrong or, on entering, `"retry"` has no `max_cap`.
        RuntimeError: on entering, where `on_cut` asks to raise and no processor is there to see a cut.
    """

    def __init__(
        self,
        *,
        run_id: object = None,
        slot: object = None,
        labels: Mapping[str, object] | None = None,
        expect_cut: bool | None = None,
        on_cut: OnCut | None = None,
        max_cap: int | None = None,
    ) -> None:
        if on_cut is not None or max_cap is not None:
            check_options(on_cut, max_cap)
        if labels is not None and not isinstance(labels, Mapping):
            raise TypeError('labels maps names to values, as in {"prompt": "v3"}')
        # A user's id may be any object, such as a UUID.
        self._run_id = None if run_id is None else as_name(str(run_id))
        self._slot = None if slot is None else as_name(str(slot))
        self._labels = bounded({key: _plain(value) for key, value in labels.items()}) if labels else {}
        self._expect_cut, self._on_cut, self._max_cap = expect_cut, on_cut, max_cap
        self._entered: dict[Any, Token[context.Context] | None] = {}
        """Each open `with` block and its token, in order, with each of `_unmatched_exits` in its place among them."""
        self._unmatched_exits: set[object] = set()

    def __enter__(self) -> Scope:
        entry, handle = self._open()
        self._entered[entry.blocks[-1]] = context.attach(context.set_value(KEY, entry))
        return handle

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Python does not say which block is ending, but the context does. The exception is a generator that is being
        # closed: a finalizer may be doing that, in the middle of any other code and in that code's context.
        block = None if kind is GeneratorExit else self._innermost_block()
        if block is not None and (token := self._entered.pop(block)) is not None:
            context.detach(token)
        else:
            self._unmatched_exits.add(this_exit := object())
            self._entered[this_exit] = None
        withdrawn = self._withdraw_matched_blocks() if self._unmatched_exits else []
        if block is not None or len(withdrawn) == 1:
            (block or withdrawn[0]).__exit__(kind, error, traceback)

    async def __aenter__(self) -> Scope:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: _Function) -> _Function:
        return cast(_Function, wrap_in_scope(function, lambda: self._open()[0]))

    def _open(self) -> tuple[Entry, Scope]:
        is_guard = self._on_cut not in (None, "record")
        if is_guard and not recorders:
            raise RuntimeError(
                f"scope(on_cut={self._on_cut!r}) could not see a cut: call instrument() first, "
                "or add a FinishReasonProcessor to your tracer provider."
            )
        entries.in_use = True
        current = current_entry()
        outer = current or _NO_SCOPE
        max_cap = self._max_cap or outer.max_cap
        if is_guard:
            check_retry(self._on_cut, max_cap or guard.defaults.max_cap)
        handle = Scope(self._run_id or outer.run_id, self._slot or outer.slot)
        block = Block(ref(handle), handle.slot, self._on_cut, current)
        guards = () if self._on_cut == "record" else outer.guards
        has_both = outer.labels and self._labels
        entry = Entry(
            run_id=handle.run_id,
            slot=handle.slot,
            labels=bounded(outer.labels | self._labels) if has_both else outer.labels or self._labels,
            expect_cut=outer.expect_cut if self._expect_cut is None else self._expect_cut,
            max_cap=max_cap,
            lifts_default=outer.lifts_default or self._on_cut == "record",
            blocks=(*[each for each in outer.blocks if each.is_open or each.handle() is not None], block),
            guards=(*[each for each in guards if each.is_open], block) if is_guard else guards,
        )
        return entry, handle

    def _innermost_block(self) -> Block | None:
        return next(filter(self._entered.__contains__, reversed((current_entry() or _NO_SCOPE).blocks)), None)

    def _withdraw_matched_blocks(self) -> list[Block]:
        """End the blocks that unmatched exits must have belonged to, and return them.

        Each such exit is of some block that began before it. So once there are as many exits as earlier blocks, all of
        those have ended. With one open block, as is usual, that is at once. No block that is still running loses its
        guard to a guess.
        """
        withdrawn: list[Block] = []
        run, open_blocks = [], 0
        for key, token in self._entered.copy().items():
            run.append(key)
            open_blocks += -1 if token is None else 1
            while run and not open_blocks:  # last first, so that no other thread finds an exit without its block
                self._entered.pop(ended := run.pop(), None)
                self._unmatched_exits.discard(ended)
                if isinstance(ended, Block):
                    ended.is_withdrawn, ended.is_open = True, False
                    withdrawn.append(ended)
        return withdrawn


def _plain(value: object) -> object:
    return value if value is None or isinstance(value, bool) else str(value)
