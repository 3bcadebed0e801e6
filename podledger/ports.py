"""Listening sockets, with errors that say what to do."""

import errno
import socket

from streams.errors import UserError


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"Port {port} is in use. Stop what listens there, or choose another --port.") from None
        raise UserError(f"Cannot listen on {host}:{port} ({error.strerror}). Check --host and --port.") from None


def free_port() -> int:
    with listen("127.0.0.1", 0) as probe:
        return int(probe.getsockname()[1])
