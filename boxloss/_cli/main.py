"""Parse the arguments, run a command, and turn its failure into one line and an exit status."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from .._wording import COMMAND_SOURCES, visible
from .parser import build_parser

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if arguments is None:  # the process is ours
        for ending in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
                signal.signal(ending, signal.default_int_handler)  # so that drafts are removed
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and its idle threads spin
        gc.set_threshold(100_000)  # imports make many objects, and next to no garbage
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    files = options.files if len(options.files) > 1 else []
    wording = COMMAND_SOURCES.set(dict(enumerate(files)))
    try:
        from . import commands

        status: int = getattr(commands, options.command)(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, MemoryError, ImportError, RuntimeError) as error:
        message = str(error) or "out of memory"
    finally:
        COMMAND_SOURCES.reset(wording)
        if arguments is None:
            gc.freeze()  # the process is about to end, and need not search for garbage first
    print(f"boxloss: {visible(message)}", file=sys.stderr)
    return BAD_INPUT
