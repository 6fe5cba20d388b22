"""Takes the picture of `dnsb ui` that the README shows. It needs Docker and Chromium.

python -m scripts.picture
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from dnsb.core.paths import EXAMPLES, PACKAGE
from tests.live.browser import Ui, chromium, opened
from tests.live.helpers import run_dnsb


def take(lab: Path) -> None:
    window = {"viewport": {"width": 1360, "height": 820}, "device_scale_factor": 1.25}
    with Ui(lab) as ui, chromium() as browser, opened(browser, ui.url, **window) as page:
        ui.settled()
        ui.run("link", "tld", "--delay", "40ms")
        ui.run("flush")
        page.click("#clear")
        page.fill("[name=question]", "www.example.com")
        page.press("[name=question]", "Enter")
        page.wait_for_selector("#answer ol")
        page.dblclick("#list tr:has-text('recursor → tld')")
        page.mouse.move(0, 0)
        page.evaluate("getSelection().empty()")
        page.wait_for_timeout(1000)
        page.screenshot(path=PACKAGE.parent / "docs/ui.png")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        copy = shutil.copytree(EXAMPLES / "quickstart", Path(folder, "lab"), ignore=lambda *_: ["output"])
        try:
            take(copy / "lab.yml")
        finally:
            run_dnsb("down", copy / "lab.yml", "--volumes")
