"""Values with the mark PLANTED are secret, and those with `plain` are not."""

import json
import os
import stat
import subprocess
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote

import pytest

from dnsb.core import events
from dnsb.core.difference import FileText, Hidden, describe
from dnsb.core.redacted_resources import hide
from dnsb.core.secrets import SECRETS, LabSecrets
from dnsb.core.secrets.names import is_telling
from dnsb.runtime.progress import Reporter


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "db_password",
        "db::password",
        "DB_PASSWORD",
        "adminPassword",
        "rootpass",
        "bindpw",
        "rootpw",
        "passwd",
        "passphrase",
        "clientSecret",
        "client-secret",
        "apiToken",
        "API_TOKEN",
        "private_key",
        "PrivateKey",
        "api-key",
        "apikey",
        "secrets",
        "passwords",
        "secret_key_base",
        "aws_secret_access_key",
        "password_hash",
        "credentials",
        "psk",
        "db_pwd",
        "requirepass",
    ],
)
def test_a_telling_name(name):
    assert is_telling(name)
    assert SECRETS.hide(f"{name}: abc") == f"{name}: (sensitive)"


@pytest.mark.parametrize(
    "name",
    [
        "password_max_age",
        "PasswordAuthentication",
        "proxy_pass",
        "bypass",
        "compass",
        "public_key",
        "key",
        "keys",
        "PWD",
        "token_ttl",
        "secret_name",
        "passenger",
        "File[/etc/secret]",
        "/etc/passwd",
        "hostname",
        "user",
    ],
)
def test_an_ordinary_name(name):
    assert not is_telling(name)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("db_password: two words  # why", "db_password: #  # why"),
        ("  - password: 'it''s'", "  - password: '#'"),
        ("+bindpw abc123", "+bindpw #"),
        ("  | export API_TOKEN=abc123; run", "  | export API_TOKEN=#; run"),
        ("password = two words", "password = #"),
        ("user[password]: abc123", "user[password]: #"),
        ("  $db_password = 'abc',", "  $db_password = '#',"),
        ('  \'secret\' => "a\\"b",', "  'secret' => \"#\","),
        ('{"user": "app", "apiToken": "abc", "port": 1}', '{"user": "app", "apiToken": "#", "port": 1}'),
        ("db: {user: app, password: two words, port: 1}", "db: {user: app, password: #, port: 1}"),
        ("{secrets: {a: one, b: [two, 'three']}, c: d}", "{secrets: {a: #, b: [#, '#']}, c: d}"),
        ("secrets:\n  a: one\n  b:\n    - two\nc: d", "secrets:\n  a: #\n  b:\n    - #\nc: d"),
        ("passwords:\n- one\n- two\nc: d", "passwords:\n- #\n- #\nc: d"),
        ("password: |\n  a: one\nc: d", "password: |\n  #\nc: d"),
        ('key "k" {\n    secret "YWJj";\n};', 'key "k" {\n    secret "#";\n};'),
        ('key k { algorithm x; secret "YWJj"; };', 'key k { algorithm x; secret "#"; };'),
        ("login --password abc123 --user me", "login --password # --user me"),
        ("get https://h/x?token=abc&page=2", "get https://h/x?token=#&page=2"),
        ("dsn is postgres://app:p@ss@db/app", "dsn is postgres://app:#@db/app"),
        ("https://" + "t" * 30 + "@git/x", "https://#@git/x"),
        ("content => Sensitive('abc'),", "content => Sensitive('#'),"),
        ("{% set password = 'abc' %}", "{% set password = '#' %}"),
        ("-----BEGIN PRIVATE KEY-----\n  | QUJD\n  | RUZH", "-----BEGIN PRIVATE KEY-----\n  | #\n  | #"),
    ],
)
def test_a_secret_is_known_by_its_shape(text, shown):
    expected = shown.replace("#", "(sensitive)").replace("(sensitive) why", "# why")
    assert SECRETS.hide(text) == expected
    assert SECRETS.hide(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "manage_password: true",
        "password: {{ pillar['db']['password'] }}",
        "password: ${env.X}",
        "  password => $db::password,",
        "  password => lookup('db::password'),",
        "private_key: /etc/ssl/private/site.key",
        "/etc/passwd: No such file or directory",
        "password requisite pam_unix.so",
        "proxy_pass http://127.0.0.1:8080;",
        "unknown key 'password'",
        "{%- set password = salt['pillar.get']('db:login') %}",
        "deploy ALL=(ALL) NOPASSWD: ALL",
        'join --token "$(docker swarm join-token -q worker)"',
        "ssh://git@host/repo and http://host:80/a@b",
        "secrets.sls:3: it does not render",
        "db.sls:3: cmd.script[mysql_credentials]: no such source",
        "Exec[set the password]: it has no command",
    ],
)
def test_ordinary_text_stays(text):
    assert SECRETS.hide(text) == text


@pytest.mark.parametrize(
    "text", ["password: a" + " " * 99999, "a::" * 99999, "token" + "1" * 99, "pw: " + "&a" * 99], ids=len
)
def test_a_long_line_does_not_stall_the_filter(text):
    assert SECRETS.hide(f"{text}x: y\npassword: abc").endswith("password: (sensitive)")


def test_a_known_secret_is_hidden_however_it_is_escaped():
    secret = "PLANTED 'a\"$&/é"
    SECRETS.add([secret, "first PLANTED line\nsecond PLANTED line"])
    forms = [secret, json.dumps(secret), repr(secret), quote(secret, safe=""), secret.replace("$", "$$")]
    for text in (*forms, secret.replace("'", "''"), "  | second PLANTED line"):
        assert "PLANTED" not in SECRETS.hide(f"<{text}>")
    for user in ("a", "ab", "abc"):
        header = b64encode(f"{user}:{secret}".encode()).decode()
        assert header[8:-4] not in SECRETS.hide(header)


def test_what_a_secret_replaced_is_hidden_too():
    SECRETS.add(["new-PLANTED"])
    diff = "@@ -1 +1 @@\n  -login app/old-PLANTED;\n  -port 1\n  +login app/new-PLANTED;\n  +port 2"
    assert SECRETS.hide(diff) == diff.replace("old-PLANTED", "(sensitive)").replace(
        "new-PLANTED", "(sensitive)"
    )
    assert "PLANTED" not in SECRETS.hide("X[a]: value changed 'old-PLANTED' to 'new-PLANTED'")


def test_a_diff_shows_a_change_of_a_secret_and_the_lines_around_it():
    SECRETS.add(["old-PLANTED", "new-PLANTED"])
    old, new = ({"File[a]": {"content": FileText(f"port 1\nlogin {x}-PLANTED\n")}} for x in ("old", "new"))
    lines = [line.strip() for line in describe(*hide(old, new))]
    assert lines[-3:] == ["port 1", "-login (sensitive)", "+login (sensitive, changed)"]
    SECRETS.shown = True
    assert hide(old, {"r": {"a": Hidden("x")}}) == (old, {"r": {"a": "x"}})


def test_every_text_of_an_event_is_filtered_and_its_names_are_not():
    SECRETS.update(LabSecrets(["PLANTED", "postgres", "converge"], public=["postgres-1"]))
    place = events.Location("lab.yml", 1, 1, 0, "run: PLANTED")
    warning = events.CodeWarning("postgres-1", "PLANTED", "")
    result = events.CheckResult(
        1, "PLANTED", "converge", False, "PLANTED", 1.0, place, nodes=["postgres-1"], warnings=[warning]
    )._replace(skipped={"postgres-1": ["PLANTED"]})
    seen = []
    Reporter(seen.append).emit(result)
    assert "PLANTED" not in repr(seen)
    assert (seen[0].kind, seen[0].nodes, seen[0].warnings[0].node) == (
        "converge",
        ["postgres-1"],
        "postgres-1",
    )


LAB = """
include: [local.yml]
redact: [licence, "db:dsn"]
vars: {apiToken: PLANTED-lab-1, colour: plain-lab-1, licence: PLANTED-redacted-1}
auto: {setup: "config['vars']['x'] = env['OTHER']; env.get('MODE')"}
secrets: {for_app: {file: ./app.txt}}
builds:
  salt:
    image: salt
    ref: salt:masterless
    salt: {states: ./states, pillar: ./pillar, pillar_data: {note: "${env.NOTE}", port: "${env.PORT}"}}
    environment: ["A=${vars.apiToken}", "B=${vars.local}", "C=${env.NOTE}", "D=${vars.licence}"]
    env_file: ./closed
    secrets: [for_app]
    files: {/etc/note: "${read.note.txt}"}
    mirror: {pip: "https://user:PLANTED-url-1@pypi.test/simple"}
  puppet: {image: puppet, ref: puppet:server, puppet: {code: ./repo}}
  ns: {image: bind, tsig: true, behavior: shop.test master www A 192.0.2.1}
"""
FILES = {
    "local.yml": "vars: {local: PLANTED-include-1}",
    "app.txt": "PLANTED-compose-1",
    "note.txt": "first line\nPLANTED-read-1",
    "closed": "X=PLANTED-closed-1\nY=PLANTED-closed-2",
    "states/top.sls": "base: {}",
    "pillar/top.sls": "base: {'*': [named, ignored, closed]}",
    "pillar/named.sls": "{% set a = 1 %}\nsecrets:\n  m:\n    login: PLANTED-named-1\nhost: plain-pillar-1",
    "pillar/path.sls": "db: {dsn: PLANTED-path-1}\nother: {dsn: plain-path-1}",
    "pillar/ignored.sls": "a: {b: [PLANTED-ignored-1]}",
    "pillar/closed.sls": "a: PLANTED-mode-1",
    "repo/manifests/site.pp": "",
    "repo/hiera.yaml": "version: 5\ndefaults: {datadir: values}\nhierarchy: [{name: a, glob: '*.yaml'}]",
    "repo/values/common.yaml": "db::password: PLANTED-hiera-1\ndb::host: plain-hiera-1",
    "repo/values/ignored.yaml": "db::login: PLANTED-hiera-ignored-1",
    "repo/modules/dep/data/common.yaml": "dep::package: plain-module-1",
    ".gitignore": "local.yml\nignored.*\nmodules",
}
WORDS = (LAB + " ".join(FILES.values())).translate(str.maketrans("{}[],=@:", " " * 8)).split()
PLANTED = [word for word in WORDS if "PLANTED" in word] + ["PLANTED-env-1", "PLANTED-script-1"]
PLAIN = [word for word in WORDS if word.startswith("plain-")] + ["8080", "for_app", "staging"]


def commit():
    for arguments in (["init", "-q"], ["add", "-A"]):
        subprocess.run(["git", *arguments], check=True)


@pytest.fixture
def lab(write_lab, monkeypatch):
    monkeypatch.setenv("NOTE", "PLANTED-env-1")
    monkeypatch.setenv("PORT", "8080")
    monkeypatch.setenv("OTHER", "PLANTED-script-1")
    monkeypatch.setenv("MODE", "staging")
    path = write_lab(LAB, FILES)
    commit()
    for name in ("closed", "note.txt", "pillar/closed.sls"):
        os.chmod(name, 0o600)
    return path


@pytest.mark.parametrize("builds", [1, 2], ids=["built", "skipped"])
def test_a_build_knows_the_secrets_of_every_source(lab, cli, builds):
    for _ in range(builds):
        status, out, err = cli(lab)
        assert status == 0, err
    assert ("up to date" in out) == (builds == 2)
    tsig = next(Path("output").rglob("ns.key")).read_text().split('"')[3]
    assert len(PLANTED) == 16
    assert [value for value in (*PLANTED, tsig) if SECRETS.hide(f"<{value}>") != "<(sensitive)>"] == []
    assert SECRETS.hide(PLAIN) == PLAIN


@pytest.mark.parametrize(
    "command",
    [
        ["plan", "--diff"],
        ["plan", "--diff", "--json"],
        ["config"],
        ["config", "--json"],
        ["config", "--stage", "include"],
        ["explain", "builds.salt.environment"],
        ["explain", "vars.apiToken", "--json"],
    ],
    ids=" ".join,
)
def test_no_command_prints_one_unless_asked(lab, cli, command):
    status, out, err = cli(command[0], lab, *command[1:])
    assert status == 0, err
    assert "(sensitive)" in out
    assert [line for line in (out + err).replace("\\n", "\n").splitlines() if "PLANTED" in line] == []
    assert "PLANTED" in cli(command[0], lab, *command[1:], "--show-secrets")[1]


def test_a_plan_hides_the_old_values_too_and_tells_that_they_change(lab, cli, monkeypatch):
    assert cli(lab)[0] == 0
    monkeypatch.setenv("NOTE", "PLANTED-env-2")
    Path("pillar/ignored.sls").unlink()
    for name in ("pillar/named.sls", "pillar/closed.sls"):
        Path(name).write_text(Path(name).read_text().replace("-1", "-2"))
    out = cli("plan", lab, "--diff")[1]
    assert "PLANTED" not in out
    assert "+    login: (sensitive, changed)\n+host: plain-pillar-2" in out


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("vars: {password: PLANTED, x: [}", "vars: {password: (sensitive), x: [}"),
        ("builds: {a: {image: client, count: '${env.NOTE}'}}", "(sensitive)"),
        ("builds: {a: {image: client, environment: {TOKEN: PLANTED}, adress: x}}", "{TOKEN: (sensitive)}"),
        ('vars: {secret: PLANTED}\nauto: {setup: \'print(config["vars"]["secret"]); 1/0\'}', "(sensitive)"),
    ],
)
def test_an_error_hides_them_in_the_line_that_it_quotes(write_lab, cli, monkeypatch, line, shown):
    monkeypatch.setenv("NOTE", "PLANTED")
    for flags in ([], ["--json"]):
        status, out, err = cli("validate", write_lab(line), *flags)
        assert status == 1
        assert "PLANTED" not in out + err
        assert flags or shown in err


def test_the_carets_stay_under_the_mistake(write_lab, cli):
    err = cli("validate", write_lab("builds: {a: {image: client, environment: {TOKEN: abc}, adress: x}}"))[2]
    text, carets = err.splitlines()[1:3]
    assert text[carets.index("^") :].startswith("adress") and carets.count("^") == len("adress")


def test_a_strict_umask_hides_only_what_git_lacks(lab, cli):
    for name in ("lab.yml", *FILES):
        os.chmod(name, 0o600)
    assert cli(lab)[0] == 0
    assert SECRETS.hide(["plain-pillar-1", "PLANTED-ignored-1"]) == ["plain-pillar-1", "(sensitive)"]


def test_a_new_rule_of_git_counts_at_once(lab, cli):
    Path("pillar/new.sls").write_text("a: later-1\n")
    assert cli(lab)[0] == 0
    assert SECRETS.hide("later-1") == "later-1"
    Path(".git/info/exclude").write_text("new.sls\n")
    assert cli(lab)[0] == 0
    assert SECRETS.hide("later-1") == "(sensitive)"


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_the_output_is_closed_to_other_users_even_if_it_was_open(write_lab, cli):
    lab = write_lab("builds: {a: {image: client}}")
    for _ in range(2):
        assert cli(lab)[0] == 0
        assert mode_of("output/demo") == 0o700
        os.chmod("output/demo", 0o755)


def test_a_shared_folder_is_neither_used_nor_closed(write_lab, cli):
    lab = write_lab("builds: {a: {image: client}}", {"shared/.gitignore": "x"})
    status, _, err = cli(lab, "-o", "shared")
    assert (status, mode_of("shared"), os.listdir("shared")) == (1, 0o755, [".gitignore"])
    assert "give -o a folder of its own" in err


def test_a_token_in_the_path_of_the_apt_mirror_is_refused(write_lab, cli, monkeypatch):
    monkeypatch.setenv("APT_TOKEN", "PLANTED-token")
    lab = write_lab("mirror: {apt: 'http://apt.test/${env.APT_TOKEN}/debian'}\nbuilds: {a: {image: client}}")
    status, _, err = cli(lab)
    assert status == 1 and not Path("output").exists()
    assert err.startswith("lab.yml:1:15: error: a secret in the path of 'mirror.apt'")


def test_a_plan_shows_a_private_key_only_on_request(write_lab, cli):
    key = "-----BEGIN PRIVATE KEY-----\nUExBTlRFRFBMQU5URUQ=\n-----END PRIVATE KEY-----\n"
    lab = write_lab("builds: {pc: {image: client, volumes: ['./k.pem:/k.pem']}}", {"k.pem": key})
    shown = [
        "UExBTlRFRFBMQU5URUQ" in cli("plan", lab, "--diff", *flag)[1] for flag in ([], ["--show-secrets"])
    ]
    assert shown == [False, True]
