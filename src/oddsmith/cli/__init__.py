"""The `oddsmith` command. Its libraries are imported only once Ctrl-C can be answered."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence

from oddsmith.cli.redirection import prepare_standard_streams
from oddsmith.core.errors import OddsmithError, OddsmithWarning


def run() -> int:
    """`main`, for a process that ends with it."""
    # Idle BLAS threads spin for 2**this cycles. By default that slows the imports by a tenth.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    prepare_standard_streams()
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error is one message on standard error, and exit status 2."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True
        raise KeyboardInterrupt

    # A scheduler's request to stop must clear away a half-written file, as Ctrl-C does.
    handled = (x for x in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(x) != signal.SIG_IGN)
    before = {each: signal.signal(each, stop) for each in handled}
    try:
        from oddsmith.cli.app import dispatch

        with warnings.catch_warnings():
            warnings.simplefilter("always", OddsmithWarning)
            warnings.showwarning = lambda message, *_, **__: _print_message(f"Warning: {message}")
            dispatch(arguments)
        sys.stdout.flush()
    except OddsmithError as error:
        _print_message(f"Error: {error}")
        return 2
    except BrokenPipeError:
        pass  # The reader, such as `head`, has had enough.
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


def _print_message(message: str) -> None:
    from oddsmith.present.formatting import safe_text

    print("\n".join(map(safe_text, message.split("\n"))), file=sys.stderr)
