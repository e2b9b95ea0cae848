"""Run a command or send a request, and see what comes back."""

import json
import re
import shutil
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from causeval import process
from causeval.errors import Fault
from causeval.files import MEGABYTE
from causeval.scenarios.clock import Clock
from causeval.scenarios.shell import Script

_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


@dataclass(frozen=True)
class Observation:
    stdout: str = ""
    """For a request, the body of the response."""
    stderr: str = ""
    exit_code: int | None = None
    status: int | None = None
    fault: Fault | None = None

    @property
    def output(self) -> str:
        needs_newline = self.stdout and self.stderr and not self.stdout.endswith("\n")
        return self.stdout + ("\n" if needs_newline else "") + self.stderr


def without_ansi(text: str) -> str:
    return _ANSI.sub("", text)


def run_script(
    script: Script, workdir: Path, env: Mapping[str, str], background: process.Background, clock: Clock
) -> Observation:
    # bash is started by its full path, since the scenario may set a PATH of its own.
    if (bash := shutil.which("bash")) is None:
        raise Fault("no-bash", "shell steps need bash, which is not on PATH. Install it.", fatal=True)
    clock.check()
    try:
        finished = process.run(
            [bash, "-c", script.text, "bash"],
            cwd=workdir,
            env=env,
            stdin=script.stdin,
            timeout=clock.seconds_left,
            background=background,
        )
    except process.CutShort as cut:
        return Observation(cut.so_far.stdout, cut.so_far.stderr, fault=clock.expiry() or cut)
    except Fault as fault:
        # Make the fault non-fatal: this scenario may have removed its own folder, which does not affect the next.
        raise Fault(fault.code, fault.message) from None
    expiry = clock.expiry()
    return Observation(finished.stdout, finished.stderr, None if expiry else finished.exit_code, fault=expiry)


def send_request(method: str, url: str, headers: Mapping[str, str], body: Any, clock: Clock) -> Observation:
    """Text is sent as it is, and any other body as JSON."""
    import httpx2

    is_text = isinstance(body, str)
    content = None if body is None else (body if is_text else json.dumps(body, ensure_ascii=False)).encode()
    usual = {} if body is None else {"content-type": "text/plain;charset=UTF-8" if is_text else "application/json"}
    sent = {name.encode(): value.encode() for name, value in (usual | dict(headers)).items()}
    if bad := [name for name, value in headers.items() if re.search(r"[\0\r\n]", value)]:
        raise Fault("unsafe-value", f"the value of the header {bad[0]} holds a line break")

    def exchange() -> Observation:
        received = bytearray()
        # The socket waits a second longer than the clock, so that a timeout is reported as the clock's.
        timeout = clock.seconds_left + 1
        with (
            httpx2.Client(verify=_tls(), trust_env=False, follow_redirects=True, timeout=timeout) as client,
            client.stream(method, url, headers=sent, content=content) as response,
        ):
            for chunk in response.iter_bytes():
                clock.check()
                received += chunk
                if len(received) > process.MAX_OUTPUT_BYTES:
                    limit = process.MAX_OUTPUT_BYTES // MEGABYTE
                    raise Fault("output-too-large", f"the response passed the limit of {limit} MB")
            text = received.decode(response.encoding or "utf-8", errors="replace")
            return Observation(text.removeprefix("\ufeff"), status=response.status_code)

    try:
        return clock.wait_for(exchange)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, OverflowError) as error:
        raise Fault("unreachable", f"the request failed: {error or type(error).__name__}") from None


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
