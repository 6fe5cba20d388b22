"""A state tree with one mistake, or one trap for a compiler, in each SLS. A node of that name gets it."""

from textwrap import dedent

# By node: its SLS, the place of its error, and a part of the message.
MISTAKES = {
    "jinja": ("a: test.nop\nb: {{ pillar.nothing.here }}\n", "jinja.sls:2", "has no attribute 'nothing'"),
    "imported": ("{% from 'lib/map.jinja' import x %}\n", "lib/map.jinja:2", "'nowhere' is undefined"),
    "yaml": ("{% set x = 1 %}\na:\n  test.nop\n b: [\n", "yaml.sls:4", "mapping values"),
    "python": ("#!py\ndef run():\n    return 1 / 0\n", "python.sls:3", "ZeroDivisionError"),
    "include": ("include:\n  - fine\n  - absent\n", "include.sls:3", "absent"),
    "twice": ("include: [fine]\n\nfine: test.nop\n", "fine.sls:1", "conflicting ID is 'fine'"),
    "extend": (
        "a: test.nop\nextend:\n  nobody: {test.nop: []}\n",
        "extend.sls:3",
        "Cannot extend ID 'nobody'",
    ),
    "cycle": (
        "a: {test.nop: [require: [b]]}\nb: {test.nop: [require: [c]]}\nc: {test.nop: [require: [a]]}\n",
        "cycle.sls:",
        "cycle",
    ),
    "requisite": (
        "a: test.nop\nb:\n  test.nop:\n    - name: other\n    - require:\n      - pkg: ghost\n",
        "requisite.sls:6",
        "pkg: ghost",
    ),
    "listen": ("a:\n  service.running:\n    - listen:\n      - file: ghost\n", "listen.sls:4", "file: ghost"),
    "deaf": ("a: test.nop\nb:\n  user.present:\n    - listen: [test: a]\n", "deaf.sls:4", "no mod_watch"),
    "module": ("a: test.nop\nb:\n  pgk.installed: []\n", "module.sls:3", "'pgk.installed' was not found"),
    "function": ("b:\n  pkg.instaled: []\n", "function.sls:2", "'pkg.instaled' was not found"),
    "windows": ("b: win_iis.remove_site\n", "windows.sls:1", "only for Windows"),
    "required": ("a: test.nop\n/b: file.symlink\n", "required.sls:2", "Missing parameter target"),
    "unknown": (
        "a:\n  host.present:\n    - ip: 192.0.2.1\n    - colour: red\n",
        "unknown.sls:4",
        "'colour' is an invalid keyword argument",
    ),
    "custom": ("a:\n  banner.written:\n    - txet: x\n", "custom.sls:3", "'txet' is an invalid keyword"),
    "relative": ("a:\n  file.managed:\n    - name: etc/a\n", "relative.sls:3", "not an absolute path"),
    "source": ("/a:\n  file.managed:\n    - source: salt://absent\n", "source.sls:3", "no such source"),
    "folder": ("/a:\n  file.recurse:\n    - source: salt://absent\n", "folder.sls:3", "no such source"),
    "script": ("salt://absent.sh: cmd.script\n", "script.sls:1", "no such source: salt://absent.sh"),
    "package": ("a: {pkg.installed: [sources: [a: 'salt://a.rpm']]}\n", "package.sls:1", "salt://a.rpm"),
    "template": (
        "/a: {file.managed: [source: 'salt://lib/bad.j2', template: jinja]}\n",
        "lib/bad.j2:2",
        "'port' is undefined",
    ),
    "appended": ("/a: {file.append: [source: 'salt://lib/bad.j2']}\n", "lib/bad.j2:2", "'port' is undefined"),
    "lookup": ("/a:\n  file.managed:\n    - contents_pillar: no:key\n", "lookup.sls:3", "no such pillar"),
    "asks": ("a: {{ salt['file.read']('/etc/absent') }}\n", "asks.sls:1", "asked the container (file.read)"),
    "elsewhere": (
        "a: {{ salt['reg.read_value']('HKLM', 'x') }}\n",
        "elsewhere.sls:1",
        "asked the container (reg.read_value)",
    ),
    "exits": ("#!py\nimport sys\ndef run():\n    sys.exit(3)\n", "exits.sls:4", "exit(3)"),
    "crashes": ("#!py\nimport os\ndef run():\n    os.kill(os.getpid(), 9)\n", "", "killed by signal 9"),
    "empty": ("{# nothing #}\n", "lab.yml:", "nothing would be applied: no state comes of empty"),
}
# These have no SLS of their own.
OTHER_MISTAKES = {
    "unnamed": ("lab.yml:", "nothing would be applied: neither top.sls nor a classifier"),
    "missing": ("states/top.sls:4", "No matching sls found for 'gone'"),
    "pillar": ("pillar/broken.sls:2", "the pillar failed to render"),
    "classifier": ("lab.yml:", "exited with status 4"),
}
# What no bare Debian could apply, or what a compiler could take for a mistake.
SOUND = {
    "fine": "fine: test.nop\n",
    "systems": """\
        {% if grains.os_family == 'Windows' %}
        Web-Server: win_servermanager.installed
        site: {win_iis.deployed: [sourcepath: 'C:\\www', watch_in: [service: W3SVC]]}
        Ethernet: {network.managed: [dns_proto: dhcp, ip_proto: dhcp]}
        'HKLM\\Software\\Site': {reg.present: [vname: a, vdata: b]}
        'C:\\www': file.directory
        git: chocolatey.installed
        W3SVC: service.running
        {% else %}
        epel: {pkgrepo.managed: [baseurl: 'https://repo.test/{{ grains.osmajorrelease }}']}
        tools: {pkg.installed: [pkgs: [git, postgresql], require: [pkgrepo: epel]]}
        httpd_can_network_connect: {selinux.boolean: [value: true]}
        public: {firewalld.present: [services: [http]]}
        app: {postgres_user.present: [require: [pkg: tools]]}
        rsa: {x509.private_key_managed: [name: /etc/key]}
        httpd: {service.running: [listen: [pkg: tools], watch: [selinux: '*']]}
        {% endif %}
        """,
    "several": """\
        hosts: {host.present: [ip: 192.0.2.1, names: [a, b]]}
        ~/a: file.managed
        perhaps: {file.managed: [create: false]}
        """,
    "late": """\
        tier: {grains.present: [value: gold]}
        /a: {file.managed: [source: 'salt://lib/late.j2', template: jinja, require: [tier]]}
        one: {file.accumulated: [filename: /b, text: x, require_in: [file: /b]]}
        /b: {file.managed: [source: 'salt://lib/gathered.j2', template: jinja]}
        /c: {file.managed: [source: ['salt://absent', 'salt://lib/bad.j2']]}
        /d: {file.managed: [prereq: [cmd: last], context: {url: 'salt://absent'}]}
        last: cmd.run
        """,
    "own": """\
        #!shout|jinja|yaml
        {{ salt['site.name']() }}-{{ grains.rack }}-LOUD: {banner.written: [text: '{{ pillar.outer }}']}
        """,
    "curious": """\
        {% set kernel = salt['cmd.run']('uname') %}
        {% set peers = salt['mine.get']('*', 'network.ip_addrs') %}
        {% set shell = 'sh' | which %}
        {% set there = salt['site.is_there']() %}
        {% do salt['log.warning']('old style') %}
        {% do salt['file.touch']('/etc/touched') %}
        {% do salt['file.mkdir']('/usr/share/__pycache__') %}
        a: test.nop
        """,
    # It changes all that a compile can reach.
    "greedy": """\
        {% from 'lib/shared.jinja' import settings %}
        {% do settings.seen.append(grains.id) %}
        {% do pillar.people.append(grains.id) %}
        {% do grains.ipv4.append(grains.id) %}
        {% do opts.setdefault('seen', []).append(grains.id) %}
        a:
          test.nop:
            - seen: {{ [settings.seen, pillar.people, grains.ipv4, opts.seen, salt['site.count']()] | json }}
            - os: {{ salt['grains.filter_by']({'Debian': 'deb', 'default': 'other'}) }}
            - filtered: {{ 'x' | with_id }}
        """,
}
FILES = {
    **{f"states/{name}.sls": text for name, (text, _, _) in MISTAKES.items()},
    **{f"states/{name}.sls": dedent(text) for name, text in SOUND.items()},
    "states/top.sls": """\
        {% if grains.id == 'greedy' %}{% do salt['site.name']() %}{% endif %}base:
          'G@sls:* and N@site': [{{ grains.get('sls', 'none') }}]
          missing:
            - gone
          'I@people:ann and S@192.0.2.0/24 and E@^systems': [fine]
        """,
    "states/lib/map.jinja": "{% set y = 1 %}\n{% set x = nowhere.name %}\n",
    "states/lib/shared.jinja": "{% import_yaml 'lib/defaults.yaml' as settings %}\n",
    "states/lib/defaults.yaml": "seen: []\n",
    "states/lib/bad.j2": "first\n{{ port }}\n",
    "states/lib/late.j2": "{{ grains['tier'] }}\n",
    "states/lib/gathered.j2": "{{ accumulator.one | join }}\n",
    "states/lib/unused.j2": "{{ never }}\n",
    "states/unused.sls": "a: test.nop\n",
    "states/react.sls": "{% from 'lib/reacting.jinja' import x %}\na: {local.test.ping: [tgt: {{ x }}]}\n",
    "states/lib/reacting.jinja": "{% set x = 'web' %}\n",
    "states/README.md": "Notes\n",
    "states/_states/banner.py": "def written(name, text=''):\n    raise SystemExit('a state was called')\n",
    "states/_utils/words.py": """\
        from salt.utils.decorators.jinja import jinja_filter

        def word():
            return "util"

        @jinja_filter("with_id")
        def with_id(text):
            import socket
            return f"{text}-{socket.gethostname()}"
        """,
    "states/_modules/site.py": """\
        import os
        import words

        calls = []

        def name():
            return __utils__["words.word"]()

        def count():
            calls.append(1)
            return len(calls)

        def is_there():
            return os.path.exists("/etc/motd")
        """,
    "states/_renderers/shout.py": """\
        import io

        def render(text, *args, **kwargs):
            return io.StringIO(text.read().replace("LOUD", "quiet"))
        """,
    "states/_grains/rack.py": """\
        import socket

        def rack(grains):
            return {"rack": f"{socket.gethostname()}-{grains['os']}", "sls_of_module": "unused"}
        """,
    "states/_pillar/outer.py": "def ext_pillar(minion_id, pillar, word):\n    return {'outer': word}\n",
    "pillar/top.sls": "base: {'G@num_cpus:2': [common], pillar: [broken]}\n",
    "pillar/common.sls": "people: [ann]\nunused: 1\n",
    "pillar/broken.sls": "a: 1\nb: {{ nowhere.name }}\n",
    "classify": """\
        #!/bin/sh
        case $1 in classifier) exit 4 ;; classified) echo 'classes: [fine]' ;; *) echo 'classes: []' ;; esac
        """,
}


def lab_text(image: str, subnet: int) -> str:
    nodes = "".join(f"        {name}: {{grains: {{sls: {name}}}}}\n" for name in MISTAKES)
    nodes += "".join(f"        {name}: {{}}\n" for name in (*OTHER_MISTAKES, "classified"))
    platforms = {
        "systems": "[rocky-9, windows-2022, opensuse-15]",
        "greedy": "[debian-12, alma-9, fedora-43]",
    }
    for name in SOUND:
        nodes += (
            f"        {name}: {{grains: {{sls: {name}}}, platforms: {platforms.get(name, 'debian-12')}}}\n"
        )
    return f"""\
inet: 10.131.{subnet}.0/24
isolated: true
builds:
  salt:
    image: {image}
    ref: std:master
    salt:
      states: ./states
      pillar: ./pillar
      classifier: ./classify
      config:
        nodegroups: {{site: 'G@kernel:Linux or G@os:Windows'}}
        ext_pillar: [outer: space]
        reactor: [site/ready: ['salt://react.sls']]
      platforms: [rocky-9]
      nodes:
{nodes}"""
