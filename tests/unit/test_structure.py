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


def test_each_of_these_names_means_one_thing():
    defined = Counter()
    for node in (node for text in SOURCES.values() for node in ast.parse(text).body):
        targets = getattr(node, "targets", [getattr(node, "target", node)])
        defined.update(getattr(target, "id", getattr(target, "name", "")).lstrip("_") for target in targets)
    names = ("Lab", "Tree", "Record", "Filler", "FOLDER")
    assert {name: defined[name] for name in names} == dict.fromkeys(names, 1)


@pytest.mark.parametrize("name", ["salt", "puppet"])
def test_only_the_list_of_what_ships_names_a_softwares_modules(name):
    outside = [path for path in holders(rf"dnsb\.images\.{name}") if not path.startswith(f"images/{name}/")]
    assert outside == ["shipped.py"]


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
