"""`dnsb ui` on a DNS lab, with its page in Chromium."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.live.browser import Ui, chromium, opened
from tests.live.helpers import edit, eventually, run_dnsb

MARKUP = "<img src=x onerror=alert(1)>"
LAB = f"""
name: watched
inet: 10.161.1.0/24
inet6: fd00:161:1::/64
isolated: true
images:
  tester: {{ref: client, util: [dnsperf]}}
builds:
  root: {{image: bind, ref: std:auth, behavior: . master shop.test NS shop}}
  shop:
    image: bind
    ref: std:auth
    tsig: true
    behavior: |
      shop.test master www A 192.0.2.80
      shop.test master *.any A 192.0.2.81
      shop.test master note TXT "{MARKUP}"
      shop.test master leak TXT correct-horse
  recursor: {{image: unbound, ref: std:recursor, behavior: . hint root}}
  pc: {{image: tester, resolver: recursor, environment: {{DB_PASSWORD: correct-horse}}}}
  desk: {{image: client, count: 3}}
  own: {{image: ./own}}
checks:
  - {{dns: www.shop.test A, via: recursor, expect: [192.0.2.80], wait: 1}}
"""
# A DNS server that dnsb knows nothing of. It refuses all, and logs markup and a secret.
OWN = {
    "own/Dockerfile": """
        FROM debian:12
        COPY serve /
        USER nobody
        STOPSIGNAL SIGKILL
        CMD ["perl", "/serve"]
    """,
    "own/serve": f"""
        use IO::Socket::INET;
        $| = 1;
        print "{MARKUP} logs in with correct-horse\\n";
        $socket = IO::Socket::INET->new(LocalPort => 53, Proto => 'udp') or die $!;
        while ($socket->recv($query, 512)) {{ substr($query, 2, 2) = "\\x81\\x05"; $socket->send($query) }}
    """,
}


@pytest.fixture(scope="module")
def ui(place_lab):
    with Ui(place_lab(LAB, OWN)) as ui:
        assert len(ui.get("lab")["services"]) == 8, "the first answer waits for the build"
        assert ui.settled()["checks"]["ok"], ui.said()
        ui.await_taps()
        yield ui


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, ui):
    with opened(browser, ui.url) as page:
        expect(page.locator("#outcome")).to_have_text("✓ 1 check passed")
        yield page


def inside(ui, service, command):
    return run_dnsb("exec", ui.lab, service, "sh", "-c", command, check=True).stdout


def card(page, name):
    return page.locator(f'.card[data-name="{name}"]')


def test_a_query_is_listed_once_for_each_hop_and_travels_on_the_map(ui, page):
    page.evaluate("""() => {
        window.flights = [];
        const note = (changes) => flights.push(...changes.flatMap((change) => [...change.addedNodes]));
        new MutationObserver(note).observe(layers.flights, {childList: true});
    }""")
    assert inside(ui, "pc", "dig +short first.any.shop.test") == "192.0.2.81\n"
    rows = page.locator("#list tbody tr", has_text="first.any.shop.test A")
    expect(rows).to_have_text([re.compile("pc → recursor.*answer"), re.compile("recursor → shop.*answer")])
    kinds = page.evaluate("flights.map((packet) => packet.classList[1])")
    assert (kinds[:2], kinds[-2:]) == (["query", "query"], ["reply", "reply"])
    assert ui.having("query", name="www.shop.test", source="recursor", target="shop"), "that of the check"
    assert not ui.having("query", record_type="SOA"), "health checks are left out"


def test_queries_show_over_tcp_and_ipv6_and_at_any_software(ui):
    inside(ui, "pc", "dig +tcp @shop tcp.any.shop.test; dig @fd00:161:1::10:161:1:4 six.any.shop.test")
    eventually(lambda: ui.exchanges("tcp.any.shop.test"), [("pc", "shop", "tcp", "answer")])
    eventually(lambda: ui.exchanges("six.any.shop.test"), [("pc", "shop", "udp", "answer")])
    ui.run("dig", "alien.test", "--via", "own")
    eventually(lambda: ui.exchanges("alien.test"), [("own", "own", "udp", "REFUSED")])


def test_a_save_turns_a_check_red_and_then_green(ui, page):
    page.click("#outcome")
    edit(ui.lab, "www A 192.0.2.80", "www A 192.0.2.99")
    expect(page.locator("#outcome")).to_have_text("✗ 1 of 1 check failed")
    expect(page.locator("#results")).to_contain_text(re.compile(r"FAIL.*lab.yml:24:5.*192\.0\.2\.99", re.S))
    expect(card(page, "recursor")).to_have_attribute("aria-label", "recursor, failed a check")
    expect(card(page, "recursor").locator(".mark")).to_have_text("✗")

    edit(ui.lab, "www A 192.0.2.99", "www A 192.0.2.800")
    expect(page.locator("#outcome")).to_have_text("✗ the lab has an error")
    expect(page.locator("#results")).to_contain_text("lab.yml:15:")

    edit(ui.lab, "www A 192.0.2.800", "www A 192.0.2.80")
    expect(page.locator("#outcome")).to_have_text("✓ 1 check passed")
    expect(card(page, "recursor").locator(".mark")).to_have_text("✓")


def test_a_cut_shows_whoever_made_it_and_the_box_says_why_a_question_fails(ui, page):
    run_dnsb("link", ui.lab, "shop", "--cut", "recursor", check=True)
    expect(page.locator(".overlay .badge")).to_have_text("✂ cut")
    page.fill("[name=question]", "lost.any.shop.test")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text(
        "shop never replied to recursor. shop: cut from recursor."
    )
    expect(page.locator("#list")).to_contain_text(re.compile(r"recursor → shop[\w.]+ A✗ none seen"))
    expect(page.locator("#links")).to_contain_text("dnsb link lab.yml shop --clear")
    page.click("#links button")
    expect(page.locator(".overlay .cut")).to_have_count(0)
    assert "cut" not in run_dnsb("ps", ui.lab).stdout


def test_the_box_shows_a_whole_resolution_and_the_list_replays_it(ui, page):
    page.click("text=Flush caches")
    expect(page.locator("#output")).to_contain_text(
        re.compile("dnsb flush lab.yml.*done.*flushed recursor", re.S)
    )
    page.fill("[name=question]", "replayed.any.shop.test A")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text(
        re.compile(
            "✓ NOERROR from recursor.*192.0.2.81.*root: .* → referral to shop.test.*shop: .* → answer", re.S
        )
    )
    page.fill("#filter", "replayed")
    rows = page.locator("#list tbody tr")
    expect(rows).to_have_count(2)
    page.click("#pause")
    inside(ui, "pc", "dig replayed.any.shop.test")
    expect(page.locator("#pause")).to_have_text("Resume (1)")
    expect(rows).to_have_count(2)
    page.click("#step")
    page.click("#step")
    expect(page.locator("#caption b")).to_have_text("2 of 4: recursor asks shop")
    expect(page.locator(".overlay .packet.query")).to_have_count(1)
    page.click("#replay")
    expect(page.locator("#caption")).to_contain_text(re.compile("4 of 4.*192.0.2.81", re.S))
    page.click("#pause")
    expect(rows).to_have_count(3)


def test_the_keyboard_alone_picks_a_service_and_presses_its_buttons(ui, page):
    page.locator("#find").focus()
    page.keyboard.type("desk-1")
    page.keyboard.press("Enter")
    expect(card(page, "desk-1")).to_be_focused()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#service h2")).to_have_text("desk-2 ● ready")
    fitted = page.locator(".drawing").get_attribute("viewBox")
    page.keyboard.press("+")
    expect(page.locator(".drawing")).not_to_have_attribute("viewBox", fitted)
    page.keyboard.press("0")
    expect(page.locator(".drawing")).to_have_attribute("viewBox", fitted)
    for _ in range(7):
        page.keyboard.press("Tab")
    page.keyboard.type("50ms")
    expect(page.locator("[data-action=delay] code")).to_have_text("dnsb link lab.yml desk-2 --delay 50ms")
    page.keyboard.press("Enter")
    expect(page.locator(".overlay .badge")).to_have_text("delay 50ms")
    assert "delay 50ms" in run_dnsb("ps", ui.lab).stdout
    assert ui.run("link", "--clear")["code"] == 0


def test_a_service_that_stops_shows_and_is_heard_again_after_a_restart(ui, page):
    subprocess.run(["docker", "kill", "watched-own"], check=True, capture_output=True)
    expect(page.locator("#attention")).to_have_text("■ own")
    page.click("#attention button")
    expect(page.locator("#service h2")).to_have_text("own ■ stopped (137)")
    page.click("[data-action=restart] button")
    expect(page.locator("#service h2")).to_have_text("own ● ready")
    assert ui.run("restart", "shop")["code"] == 0
    ui.await_taps()
    for server in ("own", "shop"):
        ui.run("dig", "again.test", "--via", server)
    eventually(lambda: [hop[1] for hop in ui.exchanges("again.test")], ["own", "shop"])


def test_a_service_shows_its_config_log_and_plots_as_text_without_secrets(ui, page):
    card(page, "own").click()
    expect(page.locator("#log")).to_contain_text(f"{MARKUP} logs in with (sensitive)")
    card(page, "pc").click()
    expect(page.locator("#config")).to_contain_text('DB_PASSWORD: "(sensitive)"')
    card(page, "shop").click()
    expect(page.locator("#config")).to_contain_text('zone "shop.test"')
    page.select_option("#file", next(path for path in ui.get("services/shop")["files"] if "shop.key" in path))
    expect(page.locator("#config")).to_contain_text('secret "(sensitive)"')
    expect(page.locator("[data-plot=memory] b")).to_have_text(re.compile(r"^[1-9]\d* MiB$"))
    expect(page.locator("[data-plot=cpu] b")).to_have_text(re.compile(r"^\d+\.\d %$"))
    page.select_option("#file", "zones/db.shop.test")
    expect(page.locator("#config")).to_contain_text(MARKUP)

    page.click("#tab-queries")
    for name, shown in (("leak", "(sensitive)"), ("note", MARKUP)):
        page.fill("[name=question]", f"{name}.shop.test TXT")
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_contain_text(f'TXT "{shown}"')
        row = page.locator("#list tbody tr", has_text=re.compile(f"{name}.shop.test TXTanswer")).first
        row.dblclick()
        expect(page.locator("#caption")).to_contain_text(f'TXT "{shown}"')
        page.click("#pause")
    assert page.locator("img").count() == 0
    files = [ui.get(f"services/shop/file?path={path}") for path in ui.get("services/shop")["files"]]
    assert "correct-horse" not in str([ui.events, files, page.content()])


def test_a_flood_is_sampled_and_loses_no_query(ui, page):
    card(page, "shop").click()
    page.click("#tab-queries")
    before = len(ui.having("query"))
    flood = "echo flood.any.shop.test A >/tmp/q; dnsperf -s shop -d /tmp/q -Q 2000 -l 6 >/tmp/said &"
    inside(ui, "pc", f"({flood}) >/dev/null 2>&1")
    expect(page.locator("#sampling")).to_contain_text(
        re.compile(r"Sampling: shop gets \d,\d{3} queries a second")
    )
    inside(ui, "desk-1", "dig @shop rare.any.shop.test")
    expect(page.locator("#list")).to_contain_text("rare.any.shop.test")
    expect(page.locator("#sampling")).to_be_hidden()
    assert re.search(r"Queries lost:\s+0 ", inside(ui, "pc", "cat /tmp/said"))
    assert 100 < len(ui.having("query")) - before < 700
    assert page.locator("#list tbody tr").count() == 200
    expect(page.locator("[data-plot=rate] small")).to_have_text(re.compile(r"peak \d,\d{3}/s"))


def test_the_button_runs_dnsb_test(ui, page):
    page.click("#outcome")
    page.click("text=Run the checks")
    expect(page.locator("#output")).to_contain_text(
        re.compile("dnsb test lab.yml.*done.*1 check passed", re.S)
    )
    expect(page.locator("#judged")).to_contain_text("By dnsb test, on fresh nodes, at")
    expect(page.locator("#outcome")).to_have_text("✓ 1 check passed")


def test_ctrl_c_leaves_the_lab_and_nothing_else(ui, page):
    def helpers():
        argv = ["docker", "ps", "-aq", "--filter=label=dnsb.helper=watched"]
        return subprocess.run(argv, check=True, capture_output=True).stdout.split()

    eventually(lambda: len(helpers()), 1)
    assert "dnsb-tap" in inside(ui, "pc", "ps ax")
    assert ui.stop() == 0
    assert helpers() == []
    assert "dnsb-tap" not in inside(ui, "pc", "ps ax")
    assert "Traceback" not in ui.said()
    expect(page.locator("#lost")).to_contain_text("this page is out of date")

    with Ui(ui.lab) as killed:
        eventually(lambda: len(helpers()), 1)
        killed.await_taps()
        killed.process.kill()
    eventually(helpers, [])
    assert "dnsb-tap" not in inside(ui, "pc", "ps ax")
