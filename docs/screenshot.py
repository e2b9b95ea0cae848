"""Remake docs/report.png from the demo. Run `python docs/screenshot.py`, with chromium on PATH."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).with_name("report.png")

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run([sys.executable, "-m", "causeval", "demo", "--dir", folder], check=True, capture_output=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 970}, color_scheme="light")
        page.goto(Path(folder, ".causeval/report.html").as_uri())
        page.locator("a.rule.causally-covered").first.click()
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE)
        browser.close()
