"""The `oddsmith` command. Its libraries are imported only once Ctrl-C can be answered."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from oddsmith.errors import OddsmithError, OddsmithWarning


def run() -> int:
    """`main`, for a process that ends with it."""
    # Idle BLAS threads spin for 2**this cycles. By default that slows the imports by a tenth.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    gc.disable()  # Imports leave no garbage worth a search. `Reading.open` turns it on again.
    statuses = [1]
    # Registered first, this runs last. It spares freeing every module, a sixth of a small command.
    atexit.register(lambda: os._exit(statuses[-1]))
    statuses.append(main())
    return statuses[-1]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error is one message on standard error, and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True
        raise KeyboardInterrupt

    # A scheduler's request to stop must clear away a half-written file, as Ctrl-C does.
    heeded = (x for x in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(x) != signal.SIG_IGN)
    before = {each: signal.signal(each, stop) for each in heeded}
    try:
        from oddsmith.cli.app import dispatch

        with warnings.catch_warnings():
            warnings.simplefilter("always", OddsmithWarning)
            warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}")
            dispatch(arguments)
        sys.stdout.flush()
    except OddsmithError as error:
        _tell(f"Error: {error}")
        return 2
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except BaseException as error:
        # A library that is interrupted while it loads may raise an error of its own instead.
        if not (stopped or isinstance(error, KeyboardInterrupt)):
            raise
        print("Stopped.", file=sys.stderr)
        return 130
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return 0


def _tell(message: str) -> None:
    from oddsmith.present.cells import safe_text

    print("\n".join(map(safe_text, message.split("\n"))), file=sys.stderr)
