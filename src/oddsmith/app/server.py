"""Start the app on the loopback address, and clear its files away when it ends."""

import secrets
import signal
import socket
import warnings
import webbrowser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn

from oddsmith.app.files import open_file
from oddsmith.app.guard import LOOPBACK, Guard
from oddsmith.app.routes import Site
from oddsmith.app.workspace import record_warning
from oddsmith.core.errors import OddsmithError, OddsmithWarning


def serve(data: Path | None, port: int, browser: bool) -> None:
    if data is not None and not data.is_file():
        raise OddsmithError(f"There is no file '{data}'. Check its name, or leave it out.")
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise OddsmithError(
            f"Cannot listen on port {port}: {error.strerror}. Leave out --port to take a free one."
        ) from error
    # Accepted connections inherit this. Without it, each answer to a drag waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(signal, "SIGHUP"):  # Closing the terminal must remove the uploads too.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    warnings.simplefilter("always", OddsmithWarning)
    warnings.showwarning = record_warning
    import_module("scipy.linalg")  # So that the first fit does not wait for it.
    token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    address = f"http://{LOOPBACK}:{port}/{token}/"
    with listener, TemporaryDirectory(prefix="oddsmith-", ignore_cleanup_errors=True) as folder:
        site = Site(Path(folder), open_file(data.absolute(), Path(folder)) if data else None)
        config = uvicorn.Config(
            Guard(site.application(token), token, port),
            log_level="critical",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        print(f"Oddsmith is at {address}\nKeep this window open. Ctrl-C ends it.", flush=True)
        if browser:
            Thread(target=webbrowser.open, args=[address], daemon=True).start()
        try:
            uvicorn.Server(config).run([listener])
        finally:
            site.cancel_all()
