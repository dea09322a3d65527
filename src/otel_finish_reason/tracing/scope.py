"""What a user says about the calls in a block, carried in the OpenTelemetry context."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextvars import Token
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args
from weakref import WeakSet

from opentelemetry import context

from ..contract.facts import Facts, as_name
from ..contract.labels import LabelPairs, bounded
from ..contract.record import Record
from ..interrupts import pass_on_interrupt
from .decorating import wrap_in_scope
from .finalizers import collecting
from .guard import OnCut, TruncatedReply, is_incomplete, stops

if TYPE_CHECKING:
    from .processor import FinishReasonProcessor

MOST_RECORDS = 1000
"""How many of its latest records, and of its latest cuts, a scope keeps."""

_KEY = context.create_key("finish_reason.scope")
_Function = TypeVar("_Function", bound=Callable[..., Any])

in_use = False
"""Until the first `scope()`, the processor does not look for one."""

processors: WeakSet[FinishReasonProcessor] = WeakSet()
"""Those that have been made and not shut down. Without one, no cut would ever be seen."""


class Scope:
    """What `with scope(...) as run` gives: the block's settings, and the calls that have been recorded in it."""

    def __init__(self, options: scope, outer: Scope | None) -> None:
        self._outer = outer
        self.run_id: str | None = options.run_id or (outer.run_id if outer else None)
        self.slot: str | None = options.slot or (outer.slot if outer else None)
        self.labels: LabelPairs = (outer.labels if outer else ()) + options.labels
        """Outermost first, so that of two with one name the later holds."""
        self.expect_cut: bool = bool(outer and outer.expect_cut) if options.expect_cut is None else options.expect_cut
        self.on_cut: OnCut = options.on_cut or (outer.on_cut if outer else "record")
        # The scope that chose `on_cut` answers for every cut under it, except inside one that chooses again.
        self._guard: Scope = outer._guard if outer and options.on_cut is None else self
        self._stopped_by: Record | None = None
        self._cut_addresses: set[str] = set()
        self._is_open = True
        self._records: deque[Record] = deque(maxlen=MOST_RECORDS)
        self._cuts: deque[Record] = deque(maxlen=MOST_RECORDS)

    @property
    def records(self) -> list[Record]:
        """The latest 1,000 records of the block and the scopes inside it, oldest first."""
        return list(self._records)

    @property
    def cuts(self) -> list[Record]:
        """The latest 1,000 of its records that are truncated or leave a tool call open, unless that was expected."""
        return list(self._cuts)

    def _and_outer(self) -> Iterator[Scope]:
        each: Scope | None = self
        while each is not None:
            yield each
            each = each._outer


def describe(found: Scope, facts: Facts) -> None:
    """Put a scope's settings on the facts of a call that was made in it."""
    facts.run_id, facts.slot = facts.run_id or found.run_id, facts.slot or found.slot
    facts.expects_cut |= found.expect_cut


def add_record(found: Scope, record: Record) -> None:
    """Give a record to the scope that its call was made in, and to those around it."""
    cut = is_incomplete(record)
    for each in found._and_outer():
        each._records.append(record)
        if cut:
            each._cuts.append(record)
    if cut:
        note_cut(found, record)


def note_cut(found: Scope, record: Record) -> None:
    """Have the block raise, if it asked to for such a reply."""
    if stops(found.on_cut, record):
        for each in found._and_outer():
            each._stopped_by = each._stopped_by or record
            if each is found._guard:
                break


def earlier_cut(found: Scope) -> Record | None:
    """Return the cut for which further calls in this scope are refused. A task that outlives the block is free."""
    return found._guard._stopped_by if found._guard._is_open else None


def cut_addresses(found: Scope) -> set[str]:
    """Return the URLs from which the guarded block has had a cut, to read or to add to."""
    return found._guard._cut_addresses


class scope:
    """Describe the model calls that start inside a block, and collect their records.

    Use it as `with`, as `async with`, or as a decorator on a function, a coroutine or either kind of generator.
    Scopes nest, and an inner one keeps what it does not set. A scope goes wherever the OpenTelemetry context goes in
    this process: into asyncio tasks, and into threads that are handed the context.

    Args:
        run_id: the record's `parent_run_id`.
        slot: your name for the model's job, such as `coder`.
        labels: further labels for each record.
        expect_cut: True says that replies here are cut on purpose, so that a cut raises nothing and fails no gate.
        on_cut: `"record"`, the default, only records a cut. `"raise"` raises `TruncatedReply` for a reply that is
            truncated or leaves a tool call open. `"raise_on_tool_call"` lets cut prose through.

    Raises:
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
    ) -> None:
        if on_cut is not None and on_cut not in get_args(OnCut):
            raise ValueError(f"on_cut is one of {', '.join(map(repr, get_args(OnCut)))}, not {on_cut!r}")
        if labels is not None and not isinstance(labels, Mapping):
            raise TypeError('labels maps names to values, as in {"prompt": "v3"}')
        self.run_id, self.slot = _name(run_id), _name(slot)
        # A user's id may be any object, such as a UUID.
        self.labels = tuple(bounded({key: _plain(value) for key, value in labels.items()}).items()) if labels else ()
        self.expect_cut, self.on_cut = expect_cut, on_cut
        self._entered: list[tuple[Scope, Token[context.Context]]] = []

    def __enter__(self) -> Scope:
        opened = self.open(current_scope())
        self._entered.append((opened, context.attach(context_with(opened))))
        return opened

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        opened, token = self._entered.pop()
        if not collecting():  # then a dropped generator is being closed, in some other code's context
            context.detach(token)
        self.close(opened, error)

    async def __aenter__(self) -> Scope:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: _Function) -> _Function:
        return cast(_Function, wrap_in_scope(function, lambda: _Activation(self)))

    def open(self, outer: Scope | None) -> Scope:
        global in_use
        if self.on_cut not in (None, "record") and not processors:
            raise RuntimeError(
                f"scope(on_cut={self.on_cut!r}) could not see a cut: call instrument() first, "
                "or add a FinishReasonProcessor to your tracer provider."
            )
        in_use = True
        return Scope(self, outer)

    @staticmethod
    def close(opened: Scope, error: BaseException | None) -> None:
        """Raise for a cut in the block, whatever a library has made of the first `TruncatedReply`."""
        opened._is_open = False
        if opened._stopped_by is None or isinstance(error, TruncatedReply):
            return
        if error is not None:
            if not isinstance(error, Exception):
                return  # a cancellation or an exit
            pass_on_interrupt(error)
        raise TruncatedReply(opened._stopped_by) from error


class _Activation:
    """One call of a decorated function. It is inside the scope that is current when its body starts."""

    def __init__(self, options: scope) -> None:
        self._opened = options.open(current_scope())

    def context(self) -> context.Context:
        return context_with(self._opened)

    def close(self, error: BaseException | None) -> None:
        scope.close(self._opened, error)


def context_with(opened: Scope) -> context.Context:
    return context.set_value(_KEY, opened)


def current_scope(given: context.Context | None = None) -> Scope | None:
    """Return the scope in the given context, else the one in the current context."""
    return cast("Scope | None", (given and given.get(_KEY)) or context.get_current().get(_KEY))


def _name(value: object) -> str | None:
    return None if value is None else as_name(str(value))


def _plain(value: object) -> object:
    return value if value is None or isinstance(value, bool) else str(value)
