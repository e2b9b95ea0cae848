"""The time of one start of pytest, cold and warm, for a test that only imports an SDK and makes its client.

    VIRTUAL_ENV=... python -m benchmarks.warm_start [SDK]...

The environment needs pytest and the SDKs. CPU time is the run's own, up to the moment at which Python begins to exit.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from causeval.model.config import SuiteSettings
from causeval.suites.base import ProjectUnderTest
from causeval.suites.pytest.runner import PytestRunner

CLIENTS = {
    "openai": "openai.OpenAI(api_key='unused').chat.completions",
    "anthropic": "anthropic.Anthropic(api_key='unused').messages",
    "langchain_openai": "langchain_openai.ChatOpenAI(api_key='unused')",
    "agents": "agents.Agent(name='desk')",
}
TEST = """\
import atexit, time, {sdk}
atexit.register(lambda: open({log!r}, "a").write(f"{{time.process_time()}} "))
def test_client(): {client}
"""
STARTS = 3


def measure(sdk: str, is_cold: bool) -> tuple[float, float]:
    """The median seconds of CPU and of wall time."""
    with tempfile.TemporaryDirectory() as name:
        folder, log, prompts = Path(name, "project"), Path(name, "log"), {"prompt.md": "Be brief."}
        folder.mkdir()
        (folder / "prompt.md").write_text(prompts["prompt.md"])
        (folder / "test_app.py").write_text(TEST.format(sdk=sdk, client=CLIENTS[sdk], log=str(log)))
        settings = SuiteSettings(independent_tests=True)
        runner = PytestRunner([], ProjectUnderTest(folder, prompts, None, settings, starts_cold=is_cold))
        seconds = []
        # The first run is cold, and the second imports the libraries ahead.
        for repetition in range(STARTS + (0 if is_cold else 2)):
            started = time.perf_counter()
            assert runner.run(prompts, ["test_app.py::test_client"], repetition)[0].status == "pass"
            seconds.append(time.perf_counter() - started)
        runner.close()
        cpu = [float(word) for word in log.read_text().split()]
        return statistics.median(cpu[-STARTS:]), statistics.median(seconds[-STARTS:])


if __name__ == "__main__":
    print("| SDK | Cold: CPU, wall | Warm: CPU, wall |\n|---|---|---|")
    for package in sys.argv[1:] or CLIENTS:
        # Warm comes first, so that the cold starts find the libraries' bytecode too.
        warm, cold = measure(package, is_cold=False), measure(package, is_cold=True)
        print(f"| {package} | {cold[0]:.2f} s, {cold[1]:.2f} s | {warm[0]:.2f} s, {warm[1]:.2f} s |", flush=True)
