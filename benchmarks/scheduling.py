"""Wall time against a slow server, and what a kill costs. Run: python -m benchmarks.scheduling"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.model_server import ModelServer
from tests.support.simulation import sentence

JOBS, LATENCY = 16, 0.2


def write_project(folder, server, rules):
    (folder / "prompt.md").write_text("".join(f"- {sentence(number)}\n" for number in range(rules)))
    evals = [
        {"id": f"e{number}", "input": f"p{number}.", "covers": [sentence(number)], "expected": {"mustContain": ["yes"]}}
        for number in range(rules)
    ]
    (folder / "evals.json").write_text(json.dumps({"version": 1, "evals": evals}))
    config = {"prompt": "prompt.md", "evals": "evals.json", "analysis": "offline", "provider": server.provider()}
    (folder / "causeval.json").write_text(json.dumps(config))


def respond(call):
    """Even rules are covered and odd ones are missed."""
    time.sleep(LATENCY)
    if call.is_judge:
        return "I cannot tell."
    return "yes" if call.user in call.system or int(call.user[1:-1]) % 2 else "no"


def start(folder, *flags):
    command = [sys.executable, "-m", "causeval", "verify", "--quiet", "--jobs", str(JOBS), *flags]
    return subprocess.Popen(command, cwd=folder)


def main():
    for rules in (60, 120, 240):
        with ModelServer() as server, tempfile.TemporaryDirectory() as scratch:
            server.respond = respond
            write_project(Path(scratch), server, rules)
            started = time.monotonic()
            assert start(scratch, "--no-cache").wait() == 0
            seconds, calls = time.monotonic() - started, len(server.calls)
            ideal = calls * LATENCY / JOBS
            print(f"{rules} rules: {calls} calls in {seconds:.1f} s, {seconds / ideal:.2f} times the ideal")
            if rules == 60:
                server.calls.clear()
                process = start(scratch, "--no-cache")
                while len(server.calls) < calls // 2:
                    time.sleep(0.01)
                process.kill()
                process.wait()
                assert start(scratch, "--no-cache", "--resume").wait() == 0
                print(
                    f"  killed half way and resumed: {len(server.calls) - calls} calls repeated, with {JOBS} in flight"
                )


if __name__ == "__main__":
    main()
