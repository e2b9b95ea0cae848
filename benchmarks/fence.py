"""What the fence adds to one run of a suite, in CPU time.

    python -m benchmarks.fence [ROUNDS]

Each suite has 20 tests that post to a model on loopback and write a temporary file: one in pytest with OpenAI's SDK,
and one in node:test with fetch. The model answers at once, so a real run, which waits for one, pays a smaller share.
Runs with and without the fence take turns. The figure compares their medians, and counts causeval's own work too.
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from causeval.relay.fence import Fence
from tests.support.model_server import ModelServer

PYTEST = """
import os, openai, pytest
client = openai.OpenAI(base_url=os.environ["URL"], api_key="dummy")

@pytest.mark.parametrize("number", range(20))
def test_answer(number, tmp_path):
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
    (tmp_path / "answer").write_text(reply.choices[0].message.content)
"""
NODE = """
const fs = require("fs"), os = require("os"), test = require("node:test");
const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "Hi" }] });
for (let number = 0; number < 20; number++) test(`answer ${number}`, async () => {
  const reply = await fetch(`${process.env.URL}/chat/completions`, { method: "POST", body });
  const folder = fs.mkdtempSync(`${os.tmpdir()}/answer`);
  fs.writeFileSync(`${folder}/answer`, await reply.text());
  fs.rmSync(folder, { recursive: true });
});
"""
SUITES = {
    "pytest": ("test_suite.py", PYTEST, [sys.executable, "-m", "pytest", "-q", "-p", "no:causeval"]),
    "node": ("suite.cjs", NODE, ["node", "suite.cjs"]),
}


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime + time.thread_time()


def run(fence: Fence, command: list[str], folder: Path, url: str, is_variant: bool = True) -> float:
    before = cpu_seconds()
    with fence.around(is_variant, is_first_pass=not is_variant) as fenced:
        added = fenced.environment({"URL": url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, own=folder)
        subprocess.run(command, cwd=folder, env={**os.environ, **added}, check=True, capture_output=True)
    assert not fenced.attempts, fenced.attempts
    return cpu_seconds() - before


def main(rounds: int) -> None:
    for name, (file, source, command) in SUITES.items():
        if not shutil.which(command[0]):
            continue
        fences = Fence(["all"]), Fence()
        with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
            Path(scratch, file).write_text(source, encoding="utf-8")
            for fence in fences:
                run(fence, command, Path(scratch), server.url, is_variant=False)
            times = [[run(fence, command, Path(scratch), server.url) for fence in fences] for _ in range(rounds)]
        fences[1].close()
        bare, fenced = map(statistics.median, zip(*times, strict=True))
        print(f"{name}: {bare:.3f} s without the fence, {fenced:.3f} s with it, {fenced / bare - 1:+.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
