"""Zone files as people write them, sound and broken. Which are which is for each server's checker to say."""

from __future__ import annotations

TOP = "$TTL 3600\n@ SOA ns1 admin 2026010101 7200 900 1209600 300\n"
HEAD = f"{TOP}@ NS ns1\nns1 A 192.0.2.53\n"

# By the zone's first label. In most, what is special starts at line 5.
ZONES = {
    "plain": f"{HEAD}www A 192.0.2.80\nwww AAAA 2001:db8::80\n",
    "mail": f'{HEAD}@ MX 10 mx\nmx A 192.0.2.25\n@ TXT "v=spf1 mx -all"\n_dmarc TXT "v=DMARC1; p=none"\n',
    "split-txt": f'{HEAD}key._domainkey TXT ( "{"a" * 255}"\n  "{"b" * 100}" )\n',
    "services": f'{HEAD}_sip._tcp SRV 0 5 5060 sip\nsip A 192.0.2.6\n@ CAA 0 issue "ca.example"\n',
    "wildcard": f"{HEAD}* A 192.0.2.80\n*.deep MX 10 ns1\n",
    "delegation": f"{HEAD}sub NS ns.sub\nns.sub A 192.0.2.54\nsub DS 1 13 2 {'ab' * 32}\n",
    "dname": f"{HEAD}old DNAME new.example.\n",
    "units": "$TTL 1h\n@ IN SOA ns1 admin (\n 1 ; id\n 2h 15m 2w 5m )\n  NS ns1\nns1 1d IN A 192.0.2.53\n",
    "origins": f"{HEAD}$ORIGIN lab.origins.test.\npc A 192.0.2.9\n",
    "include": f"{HEAD}$INCLUDE hosts.inc\n",
    "nested": f"{HEAD}$INCLUDE /etc/bind/outer.inc\n",
    "generic": f"{HEAD}x TYPE65280 \\# 2 abcd\n",
    "far-servers": f"{TOP}@ NS a.dns.example.\n@ NS b.dns.example.\n",
    "twice": f"{HEAD}www 60 A 192.0.2.80\nwww 90 A 192.0.2.81\nwww 60 A 192.0.2.80\n",
    "crlf": f"{HEAD}www A 192.0.2.80\n".replace("\n", "\r\n"),
    "generate": f"{HEAD}$GENERATE 1-5 pc$ A 192.0.2.$\n",
    "long-txt": f'{HEAD}key._domainkey TXT "{"a" * 400}"\n',
    "no-ns": f"{TOP}www A 192.0.2.80\n",
    "underscore-host": f"{HEAD}my_host A 192.0.2.80\n",
    "underscore-mx": f"{HEAD}@ MX 10 mail_1.example.\n",
    "beyond-ascii": f"{HEAD}bücher A 192.0.2.80\n",
    "byte-order-mark": f"\ufeff{HEAD}",
    "out-of-zone": f"{HEAD}www.other.example. A 192.0.2.80\n",
    "empty": "",
    "cname-and-data": f"{HEAD}www CNAME ns1\nwww A 192.0.2.80\n",
    "two-cnames": f"{HEAD}www CNAME ns1\nwww CNAME other.example.\n",
    "apex-cname": f"{HEAD}@ CNAME other.example.\n",
    "no-address": f"{TOP}@ NS ns1\n",
    "ns-is-alias": f"{TOP}@ NS ns1\nns1 CNAME host\nhost A 192.0.2.53\n",
    "mx-is-alias": f"{HEAD}@ MX 10 mx\nmx CNAME ns1\n",
    "no-glue": f"{HEAD}sub NS ns.sub\n",
    "below-dname": f"{HEAD}old DNAME new.example.\nwww.old A 192.0.2.80\n",
    "two-dnames": f"{HEAD}old DNAME a.example.\nold DNAME b.example.\n",
    "wildcard-ns": f"{HEAD}* NS ns1\n",
    "apex-ds": f"{HEAD}@ DS 1 13 2 {'ab' * 32}\n",
    "bad-address": f"{HEAD}www A 192.0.2.256\n",
    "unknown-type": f"{HEAD}www AA 192.0.2.80\n",
    "long-label": f"{HEAD}{'a' * 64} A 192.0.2.80\n",
    "broken-include": f"{HEAD}$INCLUDE broken.inc\n",
    "missing-include": f"{HEAD}$INCLUDE absent.inc\n",
}
INCLUDED = {
    "hosts.inc": "pc A 192.0.2.9\n",
    "outer.inc": "printer A 192.0.2.10\n$INCLUDE hosts.inc\n",
    "broken.inc": f'pc A 192.0.2.9\npc TXT "{"a" * 300}"\n',
}
