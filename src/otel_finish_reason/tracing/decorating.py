"""Run a function's body inside a scope, whenever that body runs.

Calling a coroutine or a generator function runs none of it, so a plain decorator's block is over too soon. A
generator also shares its consumer's context, so the scope is put on before each step and taken off after it.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Protocol

from opentelemetry import context

from .finalizers import collecting


class Activation(Protocol):
    def context(self) -> context.Context:
        """Return the current context with the scope in it."""

    def close(self, error: BaseException | None) -> None:
        """End the scope. It may raise in place of `error`."""


def wrap_in_scope(function: Callable[..., Any], activate: Callable[[], Activation]) -> Callable[..., Any]:
    """Return a function of the same kind, since frameworks choose how to call one by its kind."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with _Steps(activate()) as steps, steps.next():
            return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with _Steps(activate()) as steps, steps.next():
            return await function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.send, None
        with _Steps(activate()) as steps:
            while True:
                try:
                    with steps.next():
                        item = resume(value)
                except StopIteration as end:
                    return end.value
                try:
                    resume, value = inner.send, (yield item)
                except BaseException as thrown:  # GeneratorExit too, which closes the inner one
                    resume, value = inner.throw, thrown

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.asend, None
        with _Steps(activate()) as steps:
            while True:
                try:
                    with steps.next():
                        item = await resume(value)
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

    def __init__(self, activation: Activation) -> None:
        self._activation = activation
        self._left: context.Context | None = None
        """The context that the body had made current when it last paused, such as one with its own span."""

    def __enter__(self) -> _Steps:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._activation.close(error)

    @contextmanager
    def next(self) -> Iterator[None]:
        if collecting():  # a dropped generator is being closed, where the context must not be touched
            yield
            return
        given = self._activation.context() if self._left is None else self._left
        token = context.attach(given)
        try:
            yield
        finally:
            if (left := context.get_current()) is not given:
                self._left = left
            if not collecting():
                context.detach(token)
