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

from .entries import KEY, Block, Entry

Close = Callable[[Block, BaseException | None], None]


def wrap_in_scope(function: Callable[..., Any], enter: Callable[[], Entry], close: Close) -> Callable[..., Any]:
    """Return a function of the same kind, since frameworks choose how to call one by its kind."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with _Steps(enter(), close) as steps:
            return steps.run(lambda: function(*args, **kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with _Steps(enter(), close) as steps:
            return await steps.run_async(lambda: function(*args, **kwargs))

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.send, None
        # Its last step may be run by a finalizer, which must not change the variables of the code that it interrupts.
        variables = copy_context()
        with _Steps(enter(), close) as steps:
            while True:
                try:
                    item = variables.run(steps.run, resume, value)
                except StopIteration as end:
                    return end.value
                try:
                    resume, value = inner.send, (yield item)
                except BaseException as thrown:  # GeneratorExit too, which closes the inner one
                    resume, value = inner.throw, thrown

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.asend, None
        with _Steps(enter(), close) as steps:
            while True:
                try:
                    item = await steps.run_async(resume, value)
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
    """The life of one call, in which the body runs once or several times."""

    def __init__(self, entry: Entry, close: Close) -> None:
        self._entry = entry
        self._close = close
        self._left: context.Context | None = None
        """The context that the body had made current when it last paused, such as one with its own span."""

    def __enter__(self) -> _Steps:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(self._entry.blocks[-1], error)

    def run(self, step: Callable[..., Any], *args: object) -> Any:
        token = self._put_on()
        try:
            return step(*args)
        finally:
            self._take_off(token)

    async def run_async(self, step: Callable[..., Awaitable[Any]], *args: object) -> Any:
        token = self._put_on()
        try:
            return await step(*args)
        except GeneratorExit as error:
            if args != (error,):  # not passed on by `aclose()`: a finalizer is closing a task that was never finished
                token = None
            raise
        finally:
            if token is not None:
                self._take_off(token)

    def _put_on(self) -> Any:
        self._given = context.set_value(KEY, self._entry) if self._left is None else self._left
        return context.attach(self._given)

    def _take_off(self, token: Any) -> None:
        if (left := context.get_current()) is not self._given:
            self._left = left
        context.detach(token)
