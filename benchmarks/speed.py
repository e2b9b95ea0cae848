"""A verification beside one plain run of the suite: 24 rules, 20 tests, one second a call.

    python -m benchmarks.speed [ROW]... [--release FOLDER] [--check] [--tools FOLDER]

LangChain, vitest and clastogen are installed into --tools at the first run. promptfoo must be on PATH.
`--release` names a checkout of another version, which runs on the same projects. `--check` adds a run with
`--cold --jobs 1`. The rows that count calls have a model that answers at once. Each estimate stands beside the calls
and the time that followed it. The CPU time is the whole machine's, so nothing else should run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import scheduling
from tests.support import ferry_desk
from tests.support.model_server import ModelServer

REPOSITORY = Path(__file__).parents[1]
LATENCY = 1
ENVIRONMENTS = {"pytest": (), "langchain": ("langchain-openai",), "clastogen": ("langchain-openai", "clastogen")}


class Row(NamedTuple):
    files: dict[str, str]
    plain: str
    flags: tuple[str, ...]
    latency: float = LATENCY


PYTEST = "pytest -q", ("prompt.md", "--pytest", "test_desk.py")
ROWS = {
    "langchain": Row(ferry_desk.pytest_files(app=ferry_desk.LANGCHAIN_APP), *PYTEST),
    "vitest": Row(ferry_desk.vitest_files(), "node_modules/.bin/vitest run", ("prompt.md", "--vitest", "desk.test.js")),
    "promptfoo": Row(
        ferry_desk.promptfoo_files(), "promptfoo eval --no-cache", ("--promptfoo", "promptfooconfig.yaml")
    ),
    "script": Row(ferry_desk.script_files(), "python evals.py", ("prompt.md", "--command", "python evals.py"), 0),
    **{f"agent-{place + 1}": Row(ferry_desk.agents_files(place), *PYTEST, 0) for place in range(3)},
}


class Measure(NamedTuple):
    seconds: float
    cpu_seconds: float
    calls: int
    printed: str
    estimate: str


class Bench:
    def __init__(self, tools, folder, server):
        self.tools, self.folder, self.server = tools, folder, server
        self.plain = None
        self.environment = tools / "pytest"

    def run(self, command, source=None):
        """`source` is the checkout whose causeval gets the command's words."""
        variables = {
            "PATH": f"{self.environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(self.environment),
            "OPENAI_BASE_URL": self.server.url,
            "OPENAI_API_KEY": "unused",
            "PROMPTFOO_DISABLE_TELEMETRY": "1",
            "PROMPTFOO_DISABLE_UPDATE": "1",
            "PROMPTFOO_CONFIG_DIR": str(self.tools / "promptfoo"),
            "COLUMNS": "400",
        }
        if source:
            start = f"import runpy, sys; sys.path.insert(0, {str(source)!r}); runpy.run_module('causeval')"
            command = [sys.executable, "-c", start, *command]
        self.server.calls.clear()
        started, cpu = time.monotonic(), _cpu_seconds()
        printed, estimate = "", None
        with subprocess.Popen(
            command,
            shell=not source,
            cwd=self.folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in process.stdout:
                printed += line
                if found := re.match(r"Estimate for .*?: (.*?)\.\s", line):
                    estimate = found[1], time.monotonic(), len(self.server.calls)
        ended, calls = time.monotonic(), len(self.server.calls)
        spent = estimate and f"Expected {estimate[0]}; took {calls - estimate[2]} calls, {ended - estimate[1]:.0f} s"
        return Measure(ended - started, _cpu_seconds() - cpu, calls, printed, spent or "")

    def show(self, title, measure, note=""):
        plain = self.plain or measure
        print(
            f"| {title} | {measure.seconds:.1f} s, {measure.seconds / plain.seconds:.1f}x "
            f"| {measure.cpu_seconds:.0f} s | {measure.calls}, {measure.calls / max(plain.calls, 1):.1f}x "
            f"| {os.getloadavg()[0]:.1f} | {note} |",
            flush=True,
        )

    def verify(self, title, source, *flags):
        """Returns each rule's verdict."""
        measure = self.run(["verify", *flags], source)
        path = self.folder / ".causeval" / "report.json"
        assert path.exists(), measure.printed
        report = json.loads(path.read_bytes())
        path.unlink()
        quotes = {rule["id"]: rule["source"]["exactQuote"] for rule in report["rules"]}
        verdicts = {quotes[result["ruleId"]]: result["classification"] for result in report["causalResults"]}
        covered = {quote for quote, verdict in verdicts.items() if verdict == "causally-covered"}
        right = len(covered.intersection(ferry_desk.PROTECTED))
        self.show(title, measure, f"{right} of 10 found, {len(covered) - right} falsely. {measure.estimate}")
        return verdicts


def _cpu_seconds():
    """A run that was forked from a warm process is no child of ours, so only the machine's total has it."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def install(tools):
    for name, extra in ENVIRONMENTS.items():
        if not (tools / name).exists():
            subprocess.run([sys.executable, "-m", "venv", tools / name], check=True)
            subprocess.run([tools / name / "bin/pip", "install", "-q", "pytest", *extra], check=True)
    if not (tools / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", tools, "vitest", "openai"], check=True)


def measure_row(bench, name, arguments):
    row = ROWS[name]
    ferry_desk.write(bench.folder, row.files)
    if name == "langchain":
        bench.environment = bench.tools / name
    if name == "vitest":
        subprocess.run(["cp", "-r", bench.tools / "node_modules", bench.folder], check=True)
    # The first run compiles the libraries, and would flatter the ratios.
    bench.server.respond = ferry_desk.model()
    bench.run(row.plain)
    bench.server.respond = ferry_desk.model(row.latency)
    bench.plain = bench.run(row.plain)
    bench.show(f"{name}: the plain suite", bench.plain)
    if arguments.release:
        bench.verify("the other version", arguments.release, *row.flags, "--no-lock")
    if arguments.only_release:
        return
    verdicts = bench.verify("verify", REPOSITORY, *row.flags, "--lock")
    if name == "langchain":
        bench.verify("again, with the lock", REPOSITORY, *row.flags)
    if arguments.check:
        bench.server.respond = ferry_desk.model()
        slow = bench.verify("--cold --jobs 1, no latency", REPOSITORY, *row.flags, "--no-lock", "--cold", "--jobs", "1")
        assert slow == verdicts


def measure_demo(bench, arguments):
    if arguments.release:
        bench.plain = bench.run(["demo"], arguments.release)
        bench.show("demo: the other version", bench.plain)
    if not arguments.only_release:
        bench.show("demo", bench.run(["demo"], REPOSITORY))


def measure_clastogen(bench, _):
    """It makes one call at a time, so it runs with no latency, and each call's second is added afterwards."""
    bench.environment = bench.tools / "clastogen"
    marked = '@pytest.mark.clastogen(target="app:PROMPT", max_mutants=500)\n@pytest.mark.parametrize'
    tests = ferry_desk.TESTS.replace("@pytest.mark.parametrize", marked)
    ferry_desk.write(bench.folder, ferry_desk.pytest_files(app=ferry_desk.LANGCHAIN_APP, tests=tests))
    bench.server.respond = ferry_desk.model()

    def results(flags=""):
        measure = bench.run(f"pytest --clastogen --clastogen-json=out.json {flags}")
        return measure, json.loads((bench.folder / "out.json").read_bytes())["results"]

    others = [result["mutant_id"] for result in results("-k case19")[1] if "delete_constraint" not in result.values()]
    entries = (f'[[suppressions]]\nmutant_id = "{mutant}"\nreason = "It is no removal."\n' for mutant in others)
    ferry_desk.write(bench.folder / ".clastogen", {"suppressions.toml": "".join(entries)})
    plain, (rival, found) = bench.run("pytest -q"), results()
    bench.plain, rival = (one._replace(seconds=one.seconds + one.calls * LATENCY) for one in (plain, rival))
    statuses = [result["status"] for result in found]
    bench.show("clastogen", rival, f"{statuses.count('KILLED')} killed, {statuses.count('SURVIVED')} survived")


def measure_native(bench, arguments):
    """causeval's own evals at 16 jobs. The ratio is over calls x latency / 16."""
    scheduling.write_project(bench.folder, bench.server, rules=60)
    bench.server.respond = scheduling.respond
    sources = {"the other version": arguments.release, "verify": None if arguments.only_release else REPOSITORY}
    for title, source in sources.items():
        if source:
            measure = bench.run(["verify", "--no-cache", "--jobs", str(scheduling.JOBS)], source)
            bench.plain = measure._replace(seconds=measure.calls * scheduling.LATENCY / scheduling.JOBS)
            bench.show(f"native: {title}", measure, measure.estimate)


def main():
    others = {"native": measure_native, "demo": measure_demo, "clastogen": measure_clastogen}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*ROWS, *others])
    parser.add_argument("--release", type=Path)
    parser.add_argument("--only-release", action="store_true")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--tools", type=Path, default=Path.home() / ".cache" / "causeval" / "benchmark")
    arguments = parser.parse_args()
    install(arguments.tools)
    print("| Run | Wall time | CPU | Model calls | Load | Result, and the estimate |\n|---|---|---|---|---|---|")
    for name in arguments.rows:
        with ModelServer() as server, tempfile.TemporaryDirectory() as folder:
            bench = Bench(arguments.tools, Path(folder), server)
            if name in others:
                others[name](bench, arguments)
            else:
                measure_row(bench, name, arguments)


if __name__ == "__main__":
    main()
