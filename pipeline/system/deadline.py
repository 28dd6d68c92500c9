"""Bounds the time of a call into users' Python, in a process that cannot simply be killed."""

import contextvars
import ctypes
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

R = TypeVar("R")


class Overdue(BaseException):
    """The time is up. This is no Exception, so that the function's own handlers let it pass."""


def call_within(seconds: float, function: Callable[[], R]) -> R:
    """Gives the function's result, or raises Overdue."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL:
        return _with_alarm(seconds, function)
    return _in_thread(seconds, function)  # only the main thread gets signals, and the caller may use the alarm itself


def _with_alarm(seconds: float, function: Callable[[], R]) -> R:
    """A signal costs far less than a thread, and also ends a call that sleeps or waits."""

    def interrupt(*_: object) -> None:
        raise Overdue

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # it repeats, in case a bare `except` swallows it
    try:
        return function()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)


def _in_thread(seconds: float, function: Callable[[], R]) -> R:
    answer: Future[R] = Future()

    def work() -> None:
        try:
            answer.set_result(function())
        except BaseException as error:
            answer.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    try:
        thread.join(seconds)
    finally:
        if is_late := not answer.done():
            # This ends a loop in Python at once. A thread that is blocked is left behind, and ends if it ever wakes.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Overdue))
    if is_late:
        raise Overdue
    return answer.result()
