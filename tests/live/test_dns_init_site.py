"""`dnsb init --from` on a site of BIND, NSD, Knot and Unbound: transfers, views, policies and a catalog."""

import re
from textwrap import dedent

import pytest

from tests.live.helpers import edit, run_dnsb

HEAD = "$TTL 60\n@ SOA ns1 root 1 600 600 6000 60\n@ NS ns1\nns1 A 192.0.2.53\n"
POLICY = "$TTL 60\n@ SOA localhost. root 1 600 600 6000 60\n@ NS localhost.\n"
SECRET, OTHER_SECRET = "b25seSBmb3IgYSB0ZXN0IG9mIGRuc2I=", "YW5vdGhlciBzZWNyZXQgb2YgYSB0ZXN0"
SITE = {
    "hidden/named.conf": f"""
        key xfer {{ algorithm hmac-sha256; secret "{SECRET}"; }};
        acl copiers {{ 203.0.113.0/28; }};
        options {{ directory "/etc/bind"; listen-on {{ 198.51.100.1; }}; recursion no; notify no; }};
        view office {{
            match-clients {{ 192.168.7.0/24; }};
            zone "shop.example" {{ type primary; file "shop.office"; }};
            zone "staff.example" {{ type primary; file "plain"; }};
        }};
        view world {{
            allow-transfer {{ !{{ !copiers; any; }}; key xfer; }};
            zone "shop.example" {{ type primary; file "shop.world"; }};
            zone "catalog.example" {{ type primary; file "catalog"; }};
            zone "member.example" {{ type primary; file "plain"; }};
        }};
    """,
    "hidden/shop.office": HEAD + "www A 192.168.7.80\nwiki A 192.168.7.81\n",
    "hidden/shop.world": HEAD + "www A 192.0.2.80\n",
    "hidden/plain": HEAD + "www A 192.0.2.81\n",
    "hidden/catalog": POLICY + 'version TXT "2"\none.zones PTR member.example.\n',
    "nsd/nsd.conf": f"""
        server:
            ip-address: 203.0.113.2
            ip-address: 2001:db8::2
            chroot: /etc/nsd
            logfile: /var/log/nsd/nsd.log
        key:
            name: xfer
            algorithm: hmac-sha256
            secret: "{SECRET}"
        pattern:
            name: ours
            zonefile: "zones/%s.zone"
            provide-xfr: 203.0.113.3 NOKEY
        zone:
            name: blog.example
            include-pattern: ours
        zone:
            name: shop.example
            zonefile: shop.copy
            request-xfr: AXFR 198.51.100.1 xfer
    """,
    "nsd/zones/blog.example.zone": HEAD + "$INCLUDE common/mail\n",
    "nsd/common/mail": "@ MX 10 ns1\n",
    # With this, it would answer without a transfer.
    "nsd/shop.copy": HEAD + "www A 192.0.2.80\n",
    "knot/knot.conf": f"""
        server:
            rundir: /run/knot
            user: knot:knot
            listen: [ 203.0.113.3@53, ::@53 ]
        key:
          - id: xfer
            algorithm: hmac-sha256
            secret: {SECRET}
        remote:
          - id: hidden
            address: 198.51.100.1@53
            key: xfer
          - id: nsd
            address: 203.0.113.2
        acl:
          - id: office
            address: [192.168.7.0/24]
            action: transfer
        template:
          - id: default
            storage: /etc/knot/zones
            file: %s.zone
          - id: members
            master: hidden
        include: zones.conf
    """,
    "knot/zones.conf": """
        zone:
          - domain: news.example
            acl: office
          - domain: blog.example
            master: nsd
          - domain: catalog.example
            master: hidden
            catalog-role: interpret
            catalog-template: members
    """,
    "knot/zones/news.example.zone": HEAD,
    "office/named.conf": """
        options {
            directory "/var/cache/bind";
            listen-on { 192.168.7.2; };
            dnssec-validation no;
            response-policy { zone "policy"; zone "feed"; };
            catalog-zones { zone "rented.example" default-primaries { 192.0.2.200; }; };
        };
        zone "policy" { type primary; file "/etc/bind/policy"; allow-query { none; }; };
        zone "feed" { type secondary; primaries { 192.0.2.100; }; };
        zone "rented.example" { type secondary; primaries { 192.0.2.200; }; };
        zone "news.example" { type secondary; primaries { 203.0.113.3; }; };
    """,
    "office/policy": POLICY + "ads.example CNAME .\n24.0.113.0.203.rpz-ip CNAME *.\n",
    "cache/unbound.conf.d/filter.conf": """
        server:
            module-config: "respip iterator"
            access-control: 192.168.0.0/16 allow
            access-control-view: 192.168.9.0/24 guests
            local-data: "printer.home. A 192.168.7.9"
        view:
            name: guests
            local-data: "printer.home. A 192.168.9.9"
        rpz:
            name: filter
            zonefile: /etc/unbound/filter.rpz
    """,
    "cache/filter.rpz": POLICY + "*.tracker.example CNAME .\n",
}
# Each mistake, with a check that it alone makes fail.
MISTAKES = [
    ("nsd/nsd.conf", SECRET, OTHER_SECRET, "shop.example SOA via nsd"),
    ("nsd/nsd.conf", "provide-xfr: 203.0.113.3", "provide-xfr: 10.0.0.0/8", "ns1.blog.example A via knot"),
    ("knot/knot.conf", "192.168.7.0/24", "192.168.8.0/24", "ns1.news.example A via office"),
    (
        "hidden/named.conf",
        "{ 192.168.7.0/24",
        "{ 192.168.6.0/24",
        "www.shop.example A via hidden from client-2",
    ),
    ("hidden/named.conf", "203.0.113.0/28", "203.0.113.2", "www.member.example A via knot"),
    ("office/named.conf", 'zone "policy"; ', "", "ads.example A via office"),
    ("office/named.conf", "catalog-zones", "// catalog-zones", "member-of-rented.example TXT via office"),
    ("cache/filter.rpz", "*.tracker", "tracker", "any.tracker.example A via cache"),
    ("cache/unbound.conf.d/filter.conf", "9.0/24", "8.0/24", "printer.home A via cache from client-guests"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    for relative, text in SITE.items():
        (home / "test-init-site" / relative).parent.mkdir(parents=True, exist_ok=True)
        (home / "test-init-site" / relative).write_text(dedent(text))
    run_dnsb("init", "--from", "test-init-site", cwd=home, check=True)
    text = (home / "lab.yml").read_text()
    assert "\nisolated: true\n" in text
    (home / "lab.yml").write_text(text.replace(re.search(r'inet: "(.*)"', text)[1], "10.143.0.0/24"))
    yield home
    run_dnsb("down", "lab.yml", "-v", cwd=home)


def test_a_sound_site_passes(site):
    sound = run_dnsb("test", "lab.yml", cwd=site, check=True).stdout
    for question in (
        *(mistake[-1] for mistake in MISTAKES),
        "blog.example MX via nsd",
        "wiki.shop.example A via hidden from outsider: NXDOMAIN",
        "staff.example SOA via hidden from outsider: REFUSED",
        "blocked-2.example A via office from client-2: NXDOMAIN",
        "listed.outside.example A via office from client-2: NOERROR []",
    ):
        assert f"ok    dns {question}" in sound


@pytest.mark.full
def test_each_mistake_fails_a_check(site):
    for file, old, new, _ in MISTAKES:
        edit(site / "test-init-site" / file, old, new)
    # A check that fails would be tried for ten seconds.
    lab = site / "lab.yml"
    lab.write_text(re.sub(r"(?m)^(  - \{dns: .*)\}$", r"\1, wait: 2}", lab.read_text()))
    broken = run_dnsb("test", "lab.yml", cwd=site)
    assert broken.returncode == 1
    for *_, question in MISTAKES:
        assert f"FAIL  dns {question}" in broken.stdout
    for question in ("blog.example MX via nsd", "news.example SOA via knot", "outside.example TXT via cache"):
        assert f"ok    dns {question}" in broken.stdout
