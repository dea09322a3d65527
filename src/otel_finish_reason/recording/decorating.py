"""Run a function's body inside a scope, whenever that body runs.

Calling a coroutine or a generator function runs none of it, so a plain decorator's block is over too soon. A
generator's consumer must also stay outside the scope, so the scope is put on for each step and taken off after it.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import copy_context
from functools import wraps
from typing import Any

from opentelemetry import context

from .entries import KEY, Entry


def wrap_in_scope(function: Callable[..., Any], enter: Callable[[], Entry]) -> Callable[..., Any]:
    """Return a function of the same kind, since frameworks choose how to call one by its kind."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with (entry := enter()).blocks[-1]:
            token = context.attach(context.set_value(KEY, entry))
            try:
                return function(*args, **kwargs)
            finally:
                context.detach(token)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with (entry := enter()).blocks[-1]:
            return await _Steps(entry).run(lambda: function(*args, **kwargs))

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.send, None
        # Its last step may be run by a finalizer, which must not change the variables of the code that it interrupts.
        variables = copy_context()
        with (entry := enter()).blocks[-1]:
            variables.run(context.attach, context.set_value(KEY, entry))
            while True:
                try:
                    item = variables.run(resume, value)
                except StopIteration as end:
                    return end.value
                try:
                    resume, value = inner.send, (yield item)
                except BaseException as thrown:  # GeneratorExit too, which closes the inner one
                    resume, value = inner.throw, thrown

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.asend, None
        with (entry := enter()).blocks[-1]:
            steps = _Steps(entry)
            while True:
                try:
                    item = await steps.run(resume, value)
                except StopAsyncIteration:
                    return
                try:
                    resume, value = inner.asend, (yield item)
                except BaseException as thrown:
                    resume, value = inner.athrow, thrown

    if inspect.isasyncgenfunction(function):
        return wraps(function)(generate_async)
    if inspect.isgeneratorfunction(function):
        return wraps(function)(generate)
    return wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


class _Steps:
    """Runs the steps of a coroutine or an async generator, which share their context variables with the caller."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._left: context.Context | None = None
        """The context that the body had made current when it last paused, such as one with its own span."""

    async def run(self, step: Callable[..., Awaitable[Any]], *args: object) -> Any:
        given = context.set_value(KEY, self._entry) if self._left is None else self._left
        token, is_finalizing = context.attach(given), False
        try:
            return await step(*args)
        except GeneratorExit as error:
            # One that `aclose()` did not pass on comes from a finalizer, which is closing a task that never finished.
            is_finalizing = args != (error,)
            raise
        finally:
            if not is_finalizing:
                if (left := context.get_current()) is not given:
                    self._left = left
                context.detach(token)
