"""Report to the fence what a Python process is about to do, through audit events and hooks in HTTP clients."""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar
from functools import wraps

from . import FENCE, fence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_DNS_PORT = 53
# Connections from these modules are not checked, because each HTTP request on them is. The last module only tests
# whether the network is blocked.
_HTTP_MODULES = ("http.client", "urllib3.connection", "botocore.awsrequest", "causeval_hook.beneath")
# These modules start programs only to learn about the system.
_SYSTEM_INFO_MODULES = ("platform", "ctypes.util", "uuid")

# Marks an HTTP client's connections. An asynchronous client connects in a new task, whose stack does not show it.
_is_http = ContextVar("causeval_is_http", default=False)
# A host's IP addresses may change between runs, so the fence compares host names.
_names_by_address: dict[str, str] = {}


def hook_audit_events(sys_module: Any) -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            guarded(_EVENTS[event], *arguments)

    sys_module.addaudithook(on_event)


def guarded(check: Callable[..., object], *arguments: Any) -> None:
    """Run a check, and let only a refusal reach the suite. Bad arguments are left for the real call to reject."""
    if FENCE:
        try:
            check(*arguments)
        except fence.Refused as refusal:
            raise refusal.with_traceback(None) from None
        except Exception:
            return


def _is_called_from(modules: tuple[str, ...]) -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") not in modules:
        frame = frame.f_back
    return frame is not None


def _in_folder(path: Any, folder: int | None) -> str:
    """The path, joined to the folder that a descriptor names. Outside Linux that raises, and the event is skipped."""
    parent = os.readlink(f"/proc/self/fd/{folder}") if folder is not None and folder >= 0 else ""  # noqa: PTH115
    return os.path.join(parent, os.fsdecode(path))  # noqa: PTH118


def _on_open(path: Any, mode: Any, flags: int) -> None:
    if flags & _WRITING_FLAGS and not isinstance(path, int):
        fence.check_write(os.fsdecode(path))


def _on_entry_change(path: Any, folder: int | None = None) -> None:
    fence.check_write(_in_folder(path, folder), follows_link=False)


def _on_rename(old: Any, new: Any, old_folder: int, new_folder: int) -> None:
    _on_entry_change(old, old_folder)
    _on_entry_change(new, new_folder)


def _on_sqlite(database: Any) -> None:
    path, _, options = os.fsdecode(database).removeprefix("file:").partition("?")
    if path not in ("", ":memory:") and "mode=ro" not in options and "mode=memory" not in options:
        fence.check_write(path)


def _on_connect(socket: Any, address: Any) -> None:
    if address is None or _is_http.get() or _is_called_from(_HTTP_MODULES):
        return
    if not isinstance(address, tuple):
        fence.check_unix_socket(os.fsdecode(address))
    elif isinstance(address[0], str) and address[1] != _DNS_PORT:
        fence.check_connection(_names_by_address.get(address[0], address[0]), address[1])


def _on_program(program: Any, arguments: Any, *_: Any) -> None:
    if not _is_called_from(_SYSTEM_INFO_MODULES):
        # Windows gives one command line.
        words = arguments.split() if isinstance(arguments, str) else [os.fsdecode(word) for word in arguments]
        fence.check_program([os.fsdecode(program or words[0].strip('"')), *words[1:]])


def _on_shell(command: Any) -> None:
    fence.check_program(["sh", "-c", os.fsdecode(command)])


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.remove": _on_entry_change,
    "os.rmdir": _on_entry_change,
    "shutil.rmtree": _on_entry_change,
    "os.rename": _on_rename,
    "os.link": lambda _, new, __, folder: _on_entry_change(new, folder),
    "os.symlink": lambda _, new, folder: _on_entry_change(new, folder),
    "os.mkdir": lambda path, _, folder: fence.check_new_folder(_in_folder(path, folder)),
    "os.truncate": lambda path, _: fence.check_write(os.fsdecode(path)),
    "os.chmod": lambda path, *rest: fence.check_write(_in_folder(path, rest[-1])),
    "os.chown": lambda path, *rest: fence.check_write(_in_folder(path, rest[-1])),
    "sqlite3.connect": _on_sqlite,
    "socket.connect": _on_connect,
    "socket.sendto": _on_connect,
    "socket.sendmsg": _on_connect,
    "subprocess.Popen": _on_program,
    "os.exec": _on_program,
    "os.posix_spawn": _on_program,
    "os.spawn": lambda _, *rest: _on_program(*rest),
    "os.startfile": lambda path, _: _on_program(path, []),
    "os.system": _on_shell,
}


def hook_socket(socket: Any) -> None:
    bind, resolve = socket.socket.bind, socket.getaddrinfo

    def note_bound(bound: Any, asked: Any) -> None:
        if isinstance(asked, tuple):
            fence.note_server(asked[1], bound.getsockname()[1])
        else:
            path = os.fsdecode(asked)
            fence.note("socket", path.replace("\0", "@") if path.startswith("\0") else os.path.realpath(path))

    @wraps(bind)
    def bind_noted(self: Any, address: Any) -> None:
        bind(self, address)
        guarded(note_bound, self, address)

    @wraps(resolve)
    def resolve_noted(host: Any, *arguments: Any, **options: Any) -> Any:
        found = resolve(host, *arguments, **options)
        name = host.decode() if isinstance(host, bytes) else host
        _names_by_address.update({entry[4][0]: name for entry in found if name and entry[4][0] != name})
        return found

    socket.socket.bind, socket.getaddrinfo = bind_noted, resolve_noted


def hook_http_client(client: Any) -> None:
    """urllib, urllib3, requests and botocore all begin a request here."""
    put_request = client.HTTPConnection.putrequest

    def check(connection: Any, method: str, url: str) -> None:
        host, port = connection.host, connection.port
        if connection._tunnel_host:
            host, port = connection._tunnel_host, connection._tunnel_port
        # A proxy is given the whole address.
        fence.check_request(method, url if url.startswith(("http:", "https:")) else _url(host, port, url))

    @wraps(put_request)
    def put_checked(self: Any, method: str, url: str, *arguments: Any, **options: Any) -> Any:
        guarded(check, self, method, url)
        return put_request(self, method, url, *arguments, **options)

    client.HTTPConnection.putrequest = put_checked


def hook_httpcore(httpcore: Any) -> None:
    handle, handle_async = httpcore.ConnectionPool.handle_request, httpcore.AsyncConnectionPool.handle_async_request

    def check(request: Any) -> None:
        origin, is_upgrade = request.url.origin, any(name.lower() == b"upgrade" for name, _ in request.headers)
        place = origin.host.decode(), origin.port, request.url.target.decode()
        _check_http(request.method.decode(), *place, is_upgrade)
        fence.check_mcp_call(_url(*place), getattr(request.stream, "_stream", None))

    @wraps(handle)
    def handle_checked(self: Any, request: Any) -> Any:
        guarded(check, request)
        with _AsHttp():
            return handle(self, request)

    @wraps(handle_async)
    async def handle_checked_async(self: Any, request: Any) -> Any:
        guarded(check, request)
        with _AsHttp():
            return await handle_async(self, request)

    httpcore.ConnectionPool.handle_request = handle_checked
    httpcore.AsyncConnectionPool.handle_async_request = handle_checked_async


def hook_aiohttp(aiohttp: Any) -> None:
    connect = aiohttp.BaseConnector.connect

    def check(request: Any) -> None:
        url = request.url
        _check_http(request.method, url.host, url.port, url.raw_path, "upgrade" in request.headers)

    @wraps(connect)
    async def connect_checked(self: Any, req: Any, *arguments: Any, **options: Any) -> Any:
        guarded(check, req)
        with _AsHttp():
            return await connect(self, req, *arguments, **options)

    aiohttp.BaseConnector.connect = connect_checked


def hook_psycopg2(psycopg2: Any) -> None:
    """Check psycopg2's connections. Like psycopg and grpc, it connects in C, which raises no audit event."""
    connect = psycopg2._connect

    @wraps(connect)
    def connect_checked(dsn: str, *arguments: Any, **options: Any) -> Any:
        guarded(lambda: _check_postgres(psycopg2.extensions.parse_dsn(dsn)))
        return connect(dsn, *arguments, **options)

    psycopg2._connect = connect_checked


def hook_psycopg(psycopg: Any) -> None:
    def checked(connect: Any) -> Any:
        @wraps(connect)
        def connect_checked(cls: Any, conninfo: str = "", **options: Any) -> Any:
            guarded(lambda: _check_postgres({**psycopg.conninfo.conninfo_to_dict(conninfo), **options}))
            return connect(cls, conninfo, **options)

        return classmethod(connect_checked)  # type: ignore[arg-type]

    for connection_class in (psycopg.Connection, psycopg.AsyncConnection):
        connection_class.connect = checked(connection_class.connect.__func__)
    psycopg.connect = psycopg.Connection.connect


def hook_grpc(grpc: Any) -> None:
    def check(target: str) -> None:
        host, _, port = target.rpartition("/")[2].rpartition(":")
        fence.check_connection(*((host.strip("[]"), int(port)) if port.isdigit() else (port, 443)))

    def checked(open_channel: Any) -> Any:
        @wraps(open_channel)
        def open_checked(target: str, *arguments: Any, **options: Any) -> Any:
            guarded(check, target)
            return open_channel(target, *arguments, **options)

        return open_checked

    for module in (grpc, grpc.aio):
        module.insecure_channel, module.secure_channel = (
            checked(module.insecure_channel),
            checked(module.secure_channel),
        )


def _check_postgres(settings: dict[str, str]) -> None:
    host = settings.get("host") or os.environ.get("PGHOST", "localhost")
    port = settings.get("port") or os.environ.get("PGPORT", "5432")
    if host.startswith("/"):
        fence.check_unix_socket(host)
    else:
        fence.check_connection(host, int(str(port).partition(",")[0]))


def _check_http(method: str, host: str, port: int, path: str, is_upgrade: bool) -> None:
    if is_upgrade:
        fence.check_connection(host, port)
    fence.check_request(method, _url(host, port, path))


def _url(host: str, port: int, path: str) -> str:
    return f"http://[{host}]:{port}{path}" if ":" in host else f"http://{host}:{port}{path}"


class _AsHttp:
    def __enter__(self) -> None:
        self._before = _is_http.get()
        _is_http.set(True)

    def __exit__(self, *exception: object) -> None:
        # A token cannot be reset in another context, which is where a coroutine that is thrown away ends.
        _is_http.set(self._before)
