"""`dnsb ui` on agents: their changes, the table of compiles, and variants."""

import re

from playwright.sync_api import expect

from tests.live.browser import Ui, chromium, opened
from tests.live.helpers import edit, run_dnsb

LAB = """
name: fleet-ui
inet: 10.161.8.0/24
isolated: true
matrix: {port: [80, 81]}
builds:
  web:
    image: salt
    ref: std:masterless
    salt:
      states: ./states
      top: [app]
      pillar_data: {port: "${vars.port}", password: correct-horse}
      platforms: [debian-12, rocky-9]
      nodes: {web1.shop.test: {}}
checks:
  - {converge: web}
  - {run: "grep -x 'port ${vars.port}' /etc/app.conf", node: web}
  - {compile: "*"}
"""
APP = """
/etc/app.conf:
  file.managed:
    - contents: ["port {{ pillar.port }}", "login {{ pillar.password }}", "mode old"]
"""


def test_each_save_updates_changes_compiles_and_variants(place_lab):
    lab = place_lab(LAB, {"states/app.sls": APP})
    state = lab.parent / "states/app.sls"
    with Ui(lab) as ui, chromium() as browser, opened(browser, ui.url) as page:
        assert ui.settled()["checks"]["ok"], ui.said()
        outcome, results = page.locator("#outcome"), page.locator("#results")
        variants = results.locator("table").first.locator("td.word")
        expect(outcome).to_have_text("✓ 6 checks passed")
        expect(variants).to_have_text(["passed", "passed"])

        # Only the variant that is not up breaks, and only one platform.
        edit(
            state,
            '"port {{ pillar.port }}"',
            '"port 80{{ 1 / 0 if grains.os == "Rocky" and pillar.port == "81" else "" }}"',
        )
        edit(state, "mode old", "mode new")
        expect(variants).to_have_text(["passed", "failed"], timeout=180_000)
        expect(outcome).to_have_text("✗ 2 of 6 checks failed")
        expect(results.locator(".compiles").last).to_contain_text(
            re.compile(r"web1.shop.test\s*ok \(1\)\s*FAIL")
        )
        expect(results).to_contain_text("states/app.sls:4")
        expect(results.locator(".added", has_text="+mode new")).to_be_visible()
        expect(results.locator(".removed", has_text="-mode old")).to_be_visible()

        run_dnsb("exec", lab, "web", "sed", "-i", "s/mode new/mode drifted/", "/etc/app.conf", check=True)
        page.click("[data-action=converge-all] button")
        expect(page.locator("#output")).to_contain_text(re.compile(r"done.*-mode drifted\s+\+mode new", re.S))
        files = [ui.get(f"services/web/file?path={path}") for path in ui.get("services/web")["files"]]
        assert "(sensitive)" in page.content()
        assert "correct-horse" not in str([page.content(), ui.events, files, ui.get("services/web")])

        # Ctrl-C while the other variant is being tested.
        edit(state, "mode new", "mode newer")
        before = len(ui.having("ready", variant="81"))
        ui.until(lambda: len(ui.having("ready", variant="81")) > before, 180)
        assert ui.get("lab")["checks"]["ok"] is None, "one variant's pass is no pass"
        assert ui.stop() == 0
    assert "is not up" in run_dnsb("ps", lab, "--variant", "81").stderr
