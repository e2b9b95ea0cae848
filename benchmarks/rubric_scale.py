"""Time and peak memory of `causeval rubric run --mode fixture --html` on a large dataset.

python -m benchmarks.rubric_scale [CASES]
"""

import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from causeval.rubrics.builtin import BUILTIN
from causeval.rubrics.starter import starter_files


def write_project(folder: Path, size: int) -> None:
    """The starter's cases, each made distinct and about 2 kB long, with a fixture each and every built-in rubric."""
    files = starter_files()
    seeds, answers = list(map(json.loads, files["dataset.jsonl"].splitlines())), json.loads(files["fixtures.json"])
    cases, fixtures = [], {}
    for number in range(size):
        seed = seeds[number % len(seeds)]
        notes = {"id": "notes", "content": f"Repair {number} is kept in the workshop's book. " * 10}
        policy = " ".join([seed["policy"]] * 8)
        cases.append(seed | {"id": f"case-{number}", "policy": policy, "context": [*seed["context"], notes]})
        fixtures[f"case-{number}"] = answers["cases"][seed["id"]]
    files["dataset.jsonl"] = "".join(json.dumps(case) + "\n" for case in cases)
    files["fixtures.json"] = json.dumps({"cases": fixtures})
    files["rubrics.json"] = json.dumps(list(BUILTIN))
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def main() -> None:
    size = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), size)
        started, peak, cpu = time.monotonic(), 0, 0.0
        command = [sys.executable, "-m", "causeval", "rubric", "run", "--mode", "fixture", "--html", "--quiet"]
        process = psutil.Popen(command, cwd=folder)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak, cpu = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.02)
        seconds = time.monotonic() - started
        [run] = Path(folder).glob("runs/*.json")
        checks = json.loads(run.read_bytes())["summary"]["checkCount"]
    print(f"{size:,} cases, {checks:,} checks: {seconds:.1f} s ({cpu:.1f} s of CPU), {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
