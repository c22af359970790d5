"""Write a function of a chain. `docs/python.md` is the guide, and `docs/functions.md` says what a call promises."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from . import _native
from ._native import CallError, Message

__all__ = ["CallError", "Forward", "Message", "call", "new_message", "send", "serve", "sleep"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class _Pending(Generic[_T]):
    native: _native.Pending

    def __await__(self) -> Generator[Any, Any, _T]:
        outcome: _T = yield self.native
        return outcome


@dataclass(frozen=True)
class Forward:
    """What a handler returns to hand a request on to `function`, which answers the caller in this one's place."""

    function: str
    message: Message


def call(function: str, message: Message, *, timeout: float | None = None) -> Awaitable[Message]:
    """Call a function. The message leaves before the call is awaited, so several can be under way at once."""
    return _Pending(_native.call(function, message, timeout))


async def send(function: str, message: Message) -> None:
    """Send a message that wants no reply."""
    await _Pending(_native.send(function, message))


async def new_message(body: bytes = b"") -> Message:
    """Wait for a buffer, and copy `body` there."""
    return await _Pending[Message](_native.new_message(body))


async def sleep(seconds: float) -> None:
    """Wait, while the replica serves other requests."""
    await _Pending(_native.sleep(seconds))


_Answer = Message | Forward | bytes


def serve(handler: Callable[[Message], _Answer | Awaitable[_Answer]]) -> None:
    """Join the node, and run `handler` for each request, many at once. It returns when the node retires the replica."""

    async def handle(request: Message) -> tuple[Message, str | None]:
        answer = handler(request)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, Forward):
            return answer.message, answer.function
        if isinstance(answer, bytes):
            return await new_message(answer), None
        if not isinstance(answer, Message):
            raise TypeError(f"a handler returns a Message, a Forward or bytes, not {type(answer).__name__}")
        return answer, None

    # It is a pipe to the node's log.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)
    _native.serve(handle)
