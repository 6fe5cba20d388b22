"""A key that dnsb does not know is an error, unless something reads it."""

import pytest

from dnsb.core.problems import LabError

A = "builds: {a: {image: client}}\n"
TIER = "builds: {a: {image: client, tier: gold}}\n"


def service(keys):
    return f"builds:\n  a:\n    image: client\n    tier: gold\n    {keys}\n"


def script(code, phase="modify"):
    return f"auto:\n  {phase}: |\n    {code}\n"


READ = {
    "a variable": service("hostname: ${tier}"),
    "the other brackets": service("hostname: $<tier>"),
    "a part of it": "builds: {a: {image: client, tier: {of: gold}, hostname: '${tier.of}'}}",
    "an alias of the path": "builds: {a: {image: client, version: gold, hostname: '${ver}'}}",
    "a computed path": service("hostname: ${${vars.which}}") + "vars: {which: tier}",
    "a default that is not needed": service("hostname: ${name:${tier}}"),
    "a lab's variable": service("hostname: ${vars.host}") + "vars: {host: '${tier}'}",
    "a count": "builds: {a: {image: client, n: 2, count: '${n}'}}",
    "another service": service("") + "  b: {image: client, hostname: '${svc.a.tier}'}",
    "one heir of two": "builds:\n  t: {image: client, build: false, tier: gold}\n  a: {ref: t}\n"
    "  b: {ref: t, tier: tin, hostname: '${tier}'}",
    "an unused template": "builds: {t: {build: false, tier: gold, user: '${tier}'}, a: {image: client}}",
    "a service with no copies": "tier: gold\nbuilds: {a: {image: client}, b: {count: 0, user: '${tier}'}}",
    "a top-level variable": "tier: gold\nbuilds: {a: {image: client, hostname: '${tier}'}}",
    "an include's name": f"part: base\ninclude: resource:/includes/${{part}}.yml\n{A}",
    "a YAML alias": "common: &common {image: client}\nbuilds: {a: {<<: *common}}",
    "the lab's script": TIER + script("[s.get('tier') for s in config['builds'].values()]"),
    "a post script": f"tier: gold\n{A}" + script("print(config['tier'])", "post"),
    "its own script": service("auto: {restrict: \"result = config['tier'] == 'gold'\"}"),
    "a signing hook": "builds: {a: {image: bind, tier: gold, behavior: . master a A 192.0.2.1,"
    " dnssec: {hooks: {pre: \"config['tier']\"}}}}",
    "nobody, for x-": "x-tier: 1\nbuilds: {a: {image: client, x-tier: 1}, t: {build: false, x-tier: 1}}",
    "a variable, though it is close to a key": "builds: {a: {image: client, port: 80, expose: ['${port}']}}",
}
UNREAD = {
    "in a service": TIER,
    "at the top": f"tier: gold\n{A}",
    "in a template": "builds: {t: {build: false, tier: gold}, a: {image: client}}",
    "inherited": "builds: {t: {build: false, tier: gold}, a: {image: client, ref: t, count: 3}}",
    "in an included file": f"include: part.yml\n{A}",
    "with DNSB's defaults": f"compat: DNSB\n{TIER}",
    "read in another service only": service("") + "  b: {image: client, tier: tin, hostname: '${tier}'}",
    "escaped": service("command: echo $${tier}"),
    "at the top, where a default wins": "tier: gold\nbuilds: {a: {image: client, hostname: '${tier:tin}'}}",
    "beside a script that reads others": TIER + script("config['builds']['a']['user'] = config['name']"),
    "out of a script's reach": "tier: gold\nbuilds: {a: {image: client, auto: {post: print(config)}}}",
    "added by a script": A + script("config['tier'] = 'gold'"),
}


@pytest.mark.parametrize("lab", READ.values(), ids=READ)
def test_a_key_that_is_read_is_allowed(compile_text, lab):
    assert compile_text(lab).warnings == []


@pytest.mark.parametrize("lab", UNREAD.values(), ids=UNREAD)
def test_a_key_that_nothing_reads_is_an_error_at_its_line(compile_text, lab):
    with pytest.raises(LabError) as raised:
        compile_text(lab, {"part.yml": "builds: {a: {tier: gold}}"})
    (problem,) = raised.value.problems
    assert problem.message == "unknown key 'tier', which no variable or script reads"
    assert "tier" in problem.pos.source.line(problem.pos.line)


@pytest.mark.parametrize("code", ["print(config)", "config['builds']['a']['ti' + 'er']"])
def test_a_key_that_a_script_may_read_gives_a_warning(compile_text, code):
    (warning,) = compile_text(TIER + script(code)).warnings
    assert warning.message == "unknown key 'tier' is left out of the output"


@pytest.mark.parametrize(
    ("lab", "hint"),
    [
        ("builds: {a: {image: bind, TSIG: true}}", "did you mean 'tsig'?"),
        ("builds: {a: {image: bind, machin: one}}", "did you mean 'machine'?"),
        ("builds: {a: {image: bind, isolation: true}}", "did you mean 'isolated'?"),
        ("builds: {t: {build: false, TSIG: true}, a: {image: client}}", "did you mean 'tsig'?"),
        ("builds: {a: {image: dnsmasq, tls: true}}", "it is for: bind, "),
        ("images: {mine: {ref: bind, UTIL: [vim]}}\nbuilds: {a: {image: mine}}", "did you mean 'util'?"),
        (f"Isolation: true\n{A}", "did you mean 'isolated'?"),
        (f"encryption: true\n{A}", "did you mean 'encrypted'?"),
    ],
)
def test_a_near_miss_is_an_error_though_a_script_could_read_it(compile_text, lab, hint):
    with pytest.raises(LabError) as raised:
        compile_text(f"{lab}\n{script('len(config)', 'post')}")
    assert [problem.hint[: len(hint)] for problem in raised.value.problems] == [hint]


@pytest.mark.parametrize(
    ("lab", "hint"),
    [
        (f"tsig: true\n{A}", "it belongs in a service"),
        ("builds: {a: {image: client, encrypted: true}}", "it belongs at the top of the lab file"),
        ("builds: {a: {image: client, util: [vim]}}", "it belongs in an entry of 'images'"),
    ],
)
def test_a_key_in_the_wrong_place_is_told_its_own(compile_text, lab, hint):
    with pytest.raises(LabError) as raised:
        compile_text(lab)
    assert [problem.hint for problem in raised.value.problems] == [hint]
