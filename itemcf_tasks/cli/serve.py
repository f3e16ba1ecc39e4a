"""`itemcf serve`."""

import os
import socket
from importlib.util import find_spec

from itemcf_tasks.cli.flags import Parser, positive
from itemcf_tasks.cli.report import say
from itemcf_tasks.errors import ItemcfError

SHORTEST_TOKEN = 16


def serve(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="Default: 8000. 0 takes a free one.")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="The address to listen on. Any but loopback needs a token in $ITEMCF_TOKEN. Default: 127.0.0.1.",
    )
    parser.add_argument(
        "--workers", type=positive, default=1, metavar="N", help="Processes, each of which holds the run. Default: 1."
    )
    options = parser.parse(arguments)
    if not 0 <= options.port < 2**16:
        parser.error("--port must be from 0 to 65535")
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise ItemcfError("the server needs the serve extra: install itemcf again as 'itemcf[serve]'")
    from itemcf_tasks.server import running

    token = token_for(options.host)
    is_ipv6 = ":" in options.host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with socket.create_server((options.host, options.port), family=family) as listener:
        host = f"[{options.host}]" if is_ipv6 else options.host
        say(f"Listening on http://{host}:{listener.getsockname()[1]}")
        running.run(options.store, token, listener, options.workers)


def token_for(host: str) -> str | None:
    """It comes from the environment, because a command line can be seen by every user of the machine."""
    from itemcf_tasks.server.guard import is_loopback

    token = os.environ.get("ITEMCF_TOKEN", "").strip()
    if not token and is_loopback(host):
        return None
    if len(token) < SHORTEST_TOKEN:
        need = "ITEMCF_TOKEN is too short" if token else f"others can reach the address {host!r}"
        raise ItemcfError(
            f"{need}: set ITEMCF_TOKEN to a secret of at least {SHORTEST_TOKEN} characters, "
            "such as the output of `openssl rand -hex 32`"
        )
    return token
