"""A `dnsb ui` that runs, its API, and its page in Debian's Chromium."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from tests.live.helpers import spawn_dnsb


class Ui:
    def __init__(self, lab, *flags, env=None):
        self.lab, self._log = lab, lab.parent / "output.ui.log"
        words = ["ui", lab.name, "--no-browser", *flags]
        with self._log.open("w") as log:
            self.process = spawn_dnsb(
                *words, cwd=lab.parent, stdout=subprocess.PIPE, stderr=log, env=os.environ | (env or {})
            )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.said()
        threading.Thread(target=self.process.stdout.read, daemon=True).start()
        self.root = self.url.partition("/?")[0]
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["Authorization"] = f"Bearer {parse_qs(urlsplit(self.url).query)['token'][0]}"
        # Each with `came`, the Unix time of its arrival.
        self.events = []
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self):
        with suppress(requests.RequestException):
            for line in self.session.get(f"{self.root}/api/events", stream=True).iter_lines(chunk_size=None):
                if line.startswith(b"data: "):
                    self.events.append(json.loads(line[6:]) | {"came": time.time()})

    def said(self):
        return self._log.read_text()

    def get(self, path):
        return self.session.get(f"{self.root}/api/{path}").json()

    def run(self, command, *arguments):
        asked = {"command": command, "arguments": arguments}
        return self.session.post(f"{self.root}/api/commands", json=asked).json()

    def until(self, find, seconds=60):
        deadline = time.monotonic() + seconds
        while not (found := find()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.said()
            time.sleep(0.05)
        return found

    def having(self, kind, **fields):
        return [event for event in self.events if ({"type": kind} | fields).items() <= event.items()]

    def exchanges(self, name):
        """Who asked whom for this name, how, and what came of it."""
        replies = {reply["number"]: reply for reply in self.having("response")}
        asked = ((query, replies.get(query["number"], {})) for query in self.having("query", name=name))
        return [
            (q["source"], r.get("server", q["target"]), q["transport"], r.get("summary")) for q, r in asked
        ]

    def await_taps(self, *but):
        self.until(lambda: all(one["tapped"] or one["name"] in but for one in self.get("lab")["services"]))

    def settled(self, seconds=600):
        """The lab, once its checks have ended."""
        return self.until(lambda: (lab := self.get("lab"))["checks"]["ended"] and lab, seconds)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.stop()

    def stop(self):
        """As by Ctrl-C."""
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(120)
        finally:
            self.process.kill()


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("DNSB_REQUIRE_DOCKER") else pytest.skip)("chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    # It resolves no name, so that it asks nobody for updates or the time.
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-sandbox", *offline])
        yield browser
        browser.close()


@contextmanager
def opened(browser, url, **options):
    """The page, which must have no error in a script."""
    page, errors = browser.new_page(**{"viewport": {"width": 1360, "height": 800}, **options}), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on(
        "console",
        lambda line: line.type == "warning" and "fetch" not in line.text and errors.append(line.text),
    )
    page.goto(url)
    try:
        yield page
    finally:
        page.close()
    assert errors == []
