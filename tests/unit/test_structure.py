"""Rules of the code's layout that the import contracts cannot state."""

import ast
import re
from collections import Counter

import pytest

from dnsb import api, shipped
from dnsb.core import plugins
from dnsb.core.paths import PACKAGE, TEMPLATES

SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}


def holders(pattern):
    return sorted(path for path, text in SOURCES.items() if re.search(pattern, text))


def test_no_two_classes_share_a_name():
    classes = (node for text in SOURCES.values() for node in ast.parse(text).body)
    defined = Counter(node.name.lstrip("_") for node in classes if isinstance(node, ast.ClassDef))
    assert [name for name, count in defined.items() if count > 1] == []


def test_only_the_typed_options_read_a_services_keys_by_string():
    assert holders(r"(?i)(service|server|minion|agent|node|\])\.config(\.get|\[)|in service\.config") == [
        "images/agents/listed.py",
        "images/dns/options.py",
        # Any key under `compose` may make a service answer.
        "images/dns/query/via.py",
        "images/puppet/nodes.py",
        "images/salt/options.py",
        "images/subnets/router.py",
    ]


@pytest.mark.parametrize("name", ["salt", "puppet"])
def test_only_the_lists_of_what_ships_name_a_softwares_modules(name):
    outside = [path for path in holders(rf"dnsb\.images\.{name}") if not path.startswith(f"images/{name}/")]
    assert set(outside) - {"checks/__init__.py"} == {"shipped.py"}


def test_only_targets_has_dockers_labels_and_files():
    assert {path.partition("/")[0] for path in holders(r"com\.docker|docker-compose")} == {"targets"}


def test_debians_images_and_package_manager_stand_in_one_place():
    pattern = r"debian:\d|apt-get|/etc/apt"
    assert holders(pattern) == ["images/platforms/debian.py"]
    assert not [path for path in TEMPLATES.rglob("*.j2") if re.search(pattern, path.read_text())]


@pytest.mark.parametrize("table", [plugins.SOFTWARE, plugins.CHECKS])
def test_what_ships_goes_by_its_own_name(table):
    assert {name: found.name for name, found in table.working().items()} == {
        name: name for name in table.names()
    }


def test_every_public_name_is_there():
    assert all(getattr(api, name) for name in api.__all__)
    assert list(plugins.COMMANDS.working()) == list(shipped.COMMANDS)
