import json

import pytest
import yaml

LAB = """
images: {{dns: {{ref: "bind:9.20"}}}}
vars: {{top: T, both: top, key: top, me: "${{name}}", deep: {{a.b: [x, y]}}, s: own, pid: "$$"}}
builds:
  a:
    image: dns
    hostname: host
    environment: [K=v]
    vars: {{both: service}}
    files: {{/out: {text}}}
  b.c: {{image: client, addr: mine, hostname: "${{name}}-x", user: "${{addr}}"}}
"""


@pytest.fixture
def filled(compile_text, monkeypatch):
    monkeypatch.setenv("DNSB_TEST", "from ${name}")

    def fill(text):
        lab = compile_text(LAB.format(text=json.dumps(text)), {"note.txt": "read ${ip}\n"})
        return lab.output.files["a/contents/_mounts/out"].data.decode()

    return fill


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${name} $<name> ${ip} ${rip} ${address}", "a a 10.88.0.3 10.88.0.3 10.88.0.3"),
        ("${project.name} ${project.inet}", "demo 10.88.0.0/24"),
        ("${image} ${image.name} ${image.software} ${image.version}", "dns dns bind 9.20"),
        ("${hostname} ${environment.K}", "host v"),
        ("${services.b.c.ip} ${services.b.c.hostname} ${services.b.c.image.version}", "10.88.0.4 b.c-x 12"),
        ("${vars.top} ${vars.both} ${vars.me} ${vars.deep.a.b.1}", "T service a y"),
        ("${svc.a.addr} ${srv.a.img.ver} ${s.a.name} ${proj.name}", "10.88.0.3 9.20 a demo"),
        ("${vars.s} ${s.b.c.addr}", "own mine"),
        ("${vars.${vars.key}} $<vars.$<vars.key>>", "T T"),
        (
            "${vars.no:d} ${vars.no:} ${vars.no:a:b} ${vars.no:${ip}} ${vars.top:${nope}}",
            "d  a:b 10.88.0.3 T",
        ),
        ("${env.DNSB_TEST} ${env.DNSB_NOT_SET:d}", "from ${name} d"),
        ("${read.note.txt}${read../note.txt::x}${read.no.txt::a:b}", "read ${ip}\nread ${ip}\na:b"),
        ("$${ip} $$<ip> ${vars.pid}", "${ip} $<ip> $$"),
        ("${X:-${ip}}", "${X:-10.88.0.3}"),
    ],
)
def test_paths(filled, text, expected):
    assert filled(text) == expected


def test_the_shells_and_puppets_text_is_untouched(filled):
    text = "${HOME} ${X:-d} ${name:-d} $1 ${1} $$ ${#a} ${f%.c} ${s:0:2}"
    text += " ${facts['os']} ${::fqdn} ${a::b} $< > x ${"
    assert filled(text) == text


def test_dollars_reach_the_container_through_compose(compile_text):
    lab = compile_text("""
        builds:
          a:
            image: client
            command: echo ${HOME} $1 $$PWD $${ip} ${ip}
    """)
    written = yaml.safe_load(lab.output.files["docker-compose.yml"].data)["services"]["a"]["command"]
    assert written == "echo $${HOME} $$1 $$PWD $${ip} 10.88.0.3"


def test_ten_levels_are_allowed(compile_text):
    chain = "".join(f"  v{n}: ${{vars.v{n + 1}}}\n" for n in range(9))
    lab = compile_text(f"vars:\n{chain}  v9: end\nbuilds: {{a: {{image: client, hostname: '${{vars.v0}}'}}}}")
    assert lab.lab.services["a"].hostname == "end"


def test_required_is_satisfied_by_an_override(compile_text):
    lab = compile_text("""
        builds:
          base: {build: false, image: client, hostname: "${required}"}
          a: {ref: base, hostname: given}
    """)
    assert lab.lab.services["a"].hostname == "given"


def test_scripts_and_copied_files_are_not_filled_in(compile_text):
    lab = compile_text(
        """
        builds:
          a:
            image: client
            volumes: [./f:/f]
            files: {"/${name}.txt": x}
            auto: {restrict: "result = len('${nope}') == 7"}
        """,
        {"f": "${nope}"},
    )
    assert lab.output.files["a/contents/_mounts/f"].data == b"${nope}"
    assert "a/contents/_mounts/a.txt" in lab.output.files
