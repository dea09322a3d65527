"""Start a command so that it cannot tell that we stand between it and its shell."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .stopping import Stop

_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGTSTP")
_PASSED_ON = (*_FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def start(arguments: Sequence[str], environment: Mapping[str, str], stop: Stop) -> subprocess.Popen[bytes]:
    """The command shares our terminal, process group and inherited descriptors, such as those of make's job server."""
    child = subprocess.Popen(arguments, env=environment, close_fds=False)

    def pass_on(number: int, frame: object) -> None:
        if child.returncode is not None:
            stop.on_signal(number, frame)
        elif signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _is_in_foreground():
            child.send_signal(number)  # a terminal has sent it to the command too, and a second Ctrl-C means more

    for name in _PASSED_ON:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    return child


def wait(child: subprocess.Popen[bytes]) -> None:
    """Wait for the command's end. Whenever it is suspended so are we, since we are what its shell waits for."""
    with suppress(ChildProcessError):  # passing a signal on has found that it is over
        while os.name == "posix" and child.returncode is None:
            if not os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
                child.returncode = os.waitstatus_to_exitcode(status)
            elif _is_in_foreground():
                handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
                signal.raise_signal(signal.SIGTSTP)
                signal.signal(signal.SIGTSTP, handler)
    child.wait()


def exit_status(returncode: int) -> int:
    """Return the status to exit with. Die as the command did if it was interrupted, so that a shell's loop ends too."""
    if -returncode in (signal.SIGINT, signal.SIGTERM):
        signal.signal(-returncode, signal.SIG_DFL)
        signal.raise_signal(-returncode)
    return returncode if returncode >= 0 else 128 - returncode


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return os.name == "nt"  # a console's Ctrl-C reaches every process that is attached to it
