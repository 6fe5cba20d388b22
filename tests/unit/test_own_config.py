"""What a server's config comes to, when the user gave a part of it."""

import re

import pytest

import dnsb
from dnsb import images
from dnsb.core.problems import LabError

ETC = "/usr/local/etc"
RULE = "a.test master www A 192.0.2.1"
SECRET = 'key k { algorithm hmac-sha256; secret "aw=="; };\n'


def seen(compiled, name="ns"):
    """The text of each file, by its path once the server starts."""
    files = compiled.containers[name].files
    return {path.removeprefix(f"{ETC}/dnsb/seeds"): file.data.decode() for path, file in files.items()}


def warnings(compiled):
    return [problem.message for problem in compiled.warnings]


@pytest.fixture
def server(compile_text):
    def server(image, given, more="", top="", others="", **files):
        volumes = ", ".join(f'"./{number}.txt:{path}"' for number, path in enumerate(given))
        files |= {f"{number}.txt": text for number, text in enumerate(given.values())}
        return compile_text(
            f"{top}\nbuilds:\n  ns: {{image: {image}, volumes: [{volumes}], {more}}}\n{others}", files
        )

    return server


@pytest.mark.parametrize(
    ("image", "path", "text", "is_included"),
    [
        ("bind", "/srv/mine.conf", "// mine\nacl a { any; };", True),
        ("bind", f"{ETC}/mine.conf", "anything;", True),
        ("bind", "/etc/bind/named.conf.local", 'zone"a"{};', True),
        ("bind", "/etc/krb5.conf", "[libdefaults]\n", False),
        ("bind", f"{ETC}/supervisord.conf", "[supervisord]\n", False),
        ("bind", "/etc/nginx/conf.d/site.conf", "server {\n  listen 80;\n}\n", False),
        ("bind", "/etc/bind/named.conf.dpkg-old", "options { };", False),
        ("bind", "/etc/bind/rndc.conf", "options { };", False),
        ("unbound", "/srv/mine.conf", "server:\n", True),
        ("unbound", "/etc/rsyslog.conf", 'module(load="imuxsock")\n', False),
        ("nsd", "/etc/krb5.conf", "[libdefaults]\n", False),
        ("knot", "/etc/krb5.conf", "[libdefaults]\n", False),
        ("dnsmasq", "/etc/krb5.conf", "[libdefaults]\n", False),
        ("knot_resolver", "/etc/krb5.conf", "[libdefaults]\n", False),
    ],
)
@pytest.mark.parametrize("how", ["volumes", "mounts"])
def test_only_the_servers_own_files_are_included(compile_text, image, path, text, is_included, how):
    lab = compile_text(f"builds: {{ns: {{image: {image}, {how}: ['./a.txt:{path}']}}}}", {"a.txt": text})
    assert any(path in text for text in seen(lab).values()) == is_included
    assert warnings(lab) == []


@pytest.mark.parametrize("path", [f"{ETC}/named.conf", "/etc/bind/named.conf", "/etc/named.conf"])
def test_a_main_config_keeps_its_lines_and_gets_the_rules(server, path):
    text = 'options {\n  recursion no;\n};\nzone "." {\n  type hint;\n  file "x";\n};\nacl last { any; };\n'
    files = seen(server("bind", {path: text}, f"behavior: {RULE}", "isolated: true"))
    assert files[path].split("\n")[7] == "acl last { any; };"
    assert 'file "x"' not in files[path] and 'zone "a.test"' in files[path]
    assert path == f"{ETC}/named.conf" or files[f"{ETC}/named.conf"] == f'include "{path}";\n'


def test_a_main_config_of_comments_stands_for_the_generated_one(server):
    main = f"{ETC}/named.conf"
    assert seen(server("bind", {main: "// nothing\n"}))[main] == seen(server("bind", {}))[main]


def test_a_fragments_option_replaces_the_main_configs(server):
    given = {"/etc/bind/named.conf": 'options { version "a"; };', f"{ETC}/a.conf.options": 'version "b";'}
    files = seen(server("bind", given))
    assert "version" not in files["/etc/bind/named.conf"]
    assert f'include "{ETC}/a.conf.options";' in files[f"{ETC}/dnsb/options.conf"]


@pytest.mark.parametrize(
    ("image", "target", "text", "block"),
    [
        ("bind", "a.conf?name=near#acl", "any;", 'acl "near" { any;\n};'),
        ("bind", "a.conf.options?key_name=k#key", "secret x;", 'key "k" { secret x;\n};'),
        ("bind", "a.conf?name=192.0.2.1#server", "edns no;", "server 192.0.2.1 { edns no;\n};"),
        ("bind", "a.conf.controls", "inet * allow { };", "controls { inet * allow { };\n};"),
        (
            "unbound",
            "a.conf?name=x#forward-zone",
            "forward-first: no",
            'forward-zone: name: "x" forward-first: no',
        ),
        ("unbound", "a.conf.remote-control", "control-port: 1", "remote-control: control-port: 1"),
    ],
)
def test_a_section_is_wrapped_in_its_block(server, image, target, text, block):
    files = seen(server(image, {f"{ETC}/{target}": text}))
    (path,) = [path for path, content in files.items() if content == block]
    assert any(f'"{path}"' in content for content in files.values())


def test_a_closed_file_with_a_secret_stays_closed(write_lab, compile_text):
    text = f"builds: {{ns: {{image: bind, volumes: [./a.txt:{ETC}/a.conf, ./a.txt:/etc/bind/b.key]}}}}"
    (write_lab(text, {"a.txt": SECRET}).parent / "a.txt").chmod(0o600)
    files = compile_text(text).output.files.values()
    assert [file.mode for file in files if b"aw==" in file.data] == [0o600, 0o600]


def test_a_config_that_a_script_made(compile_text):
    lab = compile_text(f"""
        auto: {{setup: "fs.write_text('temp:/a', 'acl a {{ any; }};')"}}
        builds: {{ns: {{image: bind, volumes: ["temp:/a:{ETC}/a.conf"]}}}}
    """)
    assert f'include "{ETC}/a.conf";' in seen(lab)[f"{ETC}/named.conf"]


def test_the_users_forward_zones_do_not_replace_the_labs(server):
    lab = server(
        "pdns_recursor", {f"{ETC}/a.conf": "forward-zones=b=192.0.2.2\n"}, "behavior: a stub 192.0.2.1"
    )
    lines = re.findall("forward-zones.*", seen(lab)[f"{ETC}/pdns/recursor.conf"])
    assert lines == ["forward-zones=b=192.0.2.2", "forward-zones+=a=192.0.2.1"]


@pytest.mark.parametrize(
    ("image", "role", "line"),
    [
        ("unbound", "recursor", "qname-minimisation: no"),
        ("unbound", "recursor", "10.0.0.0/8 allow_snoop"),
        ("unbound", "recursor", 'module-config: "iterator"'),
        ("bind", "recursor", "dnssec-validation no;"),
        ("bind", "forwarder", "query-source address * port 10000;"),
        ("bind", "auth", "allow-transfer { 127.0.0.0/8;"),
    ],
)
def test_dnsbs_defaults_come_only_with_compat(server, image, role, line):
    root = "  root: {image: nsd, dnssec: true, behavior: . master a A 192.0.2.1}"
    labs = (server(image, {}, f"ref: std:{role}", top, root) for top in ("", "compat: DNSB"))
    assert [line in "".join(seen(lab).values()) for lab in labs] == [False, True]


def test_dnsbs_path_is_a_main_config_only_with_compat(server):
    labs = (
        server("pdns_recursor", {f"{ETC}/recursor.conf": "quiet=no"}, top=top) for top in ("", "compat: DNSB")
    )
    assert [seen(lab)[f"{ETC}/pdns/recursor.conf"].startswith("quiet=no") for lab in labs] == [False, True]


def test_keys_are_kept_and_reach_only_those_who_need_them(write_lab):
    path = write_lab(f"""
        builds:
          ns: {{image: bind, tsig: true, tls: true, behavior: {RULE}}}
          copy: {{image: nsd, behavior: a.test secondary ns}}
          other: {{image: nsd}}
    """)

    def keys():
        dnsb.build(path)
        return {file: file.read_text() for file in path.parent.glob("output/*/*/contents/**/*.[kp]e[ym]")}

    first = keys()
    assert sorted(f"{file.parts[len(path.parts) + 1]} {file.name}" for file in first) == [
        *("copy ns.key", "ns ca.pem", "ns cert.pem", "ns key.pem", "ns ns.key")
    ]
    assert len({text for file, text in first.items() if file.name == "ns.key"}) == 1
    assert {file.stat().st_mode & 0o077 for file in first if "key" in file.name} == {0}
    path.write_text(path.read_text().replace("192.0.2.1", "192.0.2.2"))
    assert keys() == first


def test_a_key_that_the_server_lacks_is_refused(server):
    with pytest.raises(LabError, match="'updates' does not apply to nsd"):
        server("nsd", {}, f"updates: true, behavior: {RULE}")


@pytest.mark.parametrize(
    "keys", ["", "updates: true, tsig: true,", "tls: true,", "dnssec: true,", "ref: std:recursor,"]
)
def test_bind_with_no_config_of_the_users_is_as_with_an_empty_one(compile_text, keys):
    def container(more):
        lab = f"builds: {{ns: {{image: bind, {keys} {more} behavior: {RULE}}}}}"
        spec = compile_text(lab).containers["ns"]
        config = spec.files["/usr/local/etc/named.conf"].data.removesuffix(b"\n# nothing\n")
        return config, sorted(spec.files), spec.command, spec.entrypoint, spec.probe, spec.reload, spec.flush

    assert container("") == container("extra_conf: '# nothing',")


@pytest.mark.parametrize(
    ("software", "main", "text", "included"),
    [
        (
            "bind",
            "/etc/bind/named.conf",
            'include "/etc/bind/d/*.conf";\ninclude "/etc/bind/more";\n/* end */',
            'acl "a" { any; };',
        ),
        (
            "bind",
            "/etc/bind/named.conf",
            'key "a#b" { secret "x//y"; }; include "/etc/bind/more";',
            'acl "a" { any; };',
        ),
        (
            "unbound",
            "/etc/unbound/unbound.conf",
            'server: identity: "#1" include: "/etc/unbound/more"',
            "verbosity: 1",
        ),
    ],
)
def test_text_that_only_looks_like_a_comment_hides_no_include(compile_text, software, main, text, included):
    more = f"{main.rpartition('/')[0]}/more"
    lab = f"builds: {{ns: {{image: {software}, volumes: ['./main:{main}', './more:{more}']}}}}"
    syntax = images.software(software).dialect.syntax
    assert more in syntax.includes(text)
    assert more in syntax.without_comments(text)
    assert more in [
        origin.path for origin in compile_text(lab, {"main": text, "more": included}).containers["ns"].origins
    ]
