"""A project's Kitchen files, merged into instances as Test Kitchen does it."""

from __future__ import annotations

import re
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from dnsb.core.problems import error
from dnsb.core.values import listed
from dnsb.images.platforms.releases import release_named
from dnsb.images.salt.propose.erb import Expanded, expand
from dnsb.images.salt.propose.reading import mapping, parse, read
from dnsb.images.salt.settings import merge_settings

_FILES = ("kitchen.yml", ".kitchen.yml", "kitchen.yaml", ".kitchen.yaml")
_SECTIONS = ("driver", "provisioner", "verifier", "transport")
# Read here, at the top of the file, in a platform or in a suite.
_KNOWN = {
    *_SECTIONS, "driver_config", "driver_plugin", "busser", "lifecycle", "platforms", "suites", "name",
    "includes", "excludes",
}  # fmt: skip
_SERIES = re.compile(r"(?<!\d)(30\d\d|201[4-9](?=[.-]\d))(?!\d)")


class KitchenInstance(NamedTuple):
    """A suite on a platform."""

    suite: str
    platform: str
    driver: dict[str, Any]
    provisioner: dict[str, Any]
    verifier: dict[str, Any]
    transport: dict[str, Any]
    # By their time, such as pre_converge.
    hooks: dict[str, list[Any]]
    # The keys beside those sections.
    other_keys: list[str]

    @property
    def names(self) -> list[str]:
        """Those that may tell its system. The image is what runs, so it counts before the platform's name."""
        names = (self.driver.get("image"), self.driver.get("box"), self.platform, self.driver.get("platform"))
        return [str(name) for name in names if name]

    @property
    def release(self) -> str | None:
        """As `release_named` gives it."""
        named = list(filter(None, map(release_named, self.names)))
        return min(named, key=lambda release: ":" not in release, default=None)

    @property
    def series(self) -> str | None:
        """Of Salt, whether dnsb has it or not. None for "latest", "master" and the like."""
        given = self.provisioner
        # Bootstrap's options replace `salt_version`.
        asked = [given.get(key) for key in ("salt_bootstrap_options", "salt_version", "pip_pkg")]
        baked = [self.driver.get("image"), self.driver.get("provision_command"), self.platform]
        installs = given.get("salt_install", True) not in ("none", False, None)
        match = _SERIES.search(str([*asked, *baked] if installs else [*baked, *asked]))
        return match[1] if match else None


class Kitchen(NamedTuple):
    # The main file, and the local one if there is any.
    files: dict[Path, Expanded]
    whole: dict[str, Any]

    @property
    def file(self) -> Path:
        return next(iter(self.files))

    @property
    def suites(self) -> dict[str, dict[str, Any]]:
        return self._named("suites") or {"default": {}}

    def instances(self, suite: str) -> list[KitchenInstance]:
        platforms = self._named("platforms") or {"": {}}
        return [self.instance(suite, name) for name in platforms if runs_on(self.suites[suite], name)]

    def instance(self, suite: str, platform: str) -> KitchenInstance:
        """The suite's settings win over the platform's, and those over the file's. Hooks add up."""
        layers = (self.whole, self._named("platforms").get(platform, {}), self.suites[suite])
        driver, provisioner, verifier, transport = (
            reduce(merge_settings, (_section(layer, key) for layer in layers)) for key in _SECTIONS
        )
        hooks: dict[str, list[Any]] = {}
        for layer in layers:
            for time, commands in mapping(layer.get("lifecycle")).items():
                hooks.setdefault(time, []).extend(listed(commands))
        others = [key for layer in layers for key in layer if key not in _KNOWN]
        return KitchenInstance(suite, platform, driver, provisioner, verifier, transport, hooks, others)

    def _named(self, key: str) -> dict[str, dict[str, Any]]:
        entries = [mapping(entry) for entry in listed(self.whole.get(key))]
        if any(entry.get("name") is None for entry in entries):
            raise error(f"one of the {key} in {self.file.name} has no name", hint="write '- name: NAME'")
        return {str(entry["name"]): entry for entry in entries}


def read_kitchen(folder: Path) -> Kitchen | None:
    """None if the folder has no Kitchen file, or one that is not for Salt."""
    texts = _texts(folder)
    is_salts = any(re.search(r"(?m)^[^#]*\bsalt_solo\b", text) for text in texts.values())
    return _merged(texts) if is_salts else None


def kitchen_platforms(folder: Path) -> tuple[str, list[list[str]]]:
    """The file's name, and the `names` of each platform, whatever the provisioner."""
    if not (texts := _texts(folder)):
        return "", []
    kitchen = _merged(texts)
    instances = (each for suite in kitchen.suites for each in kitchen.instances(suite) if each.platform)
    return kitchen.file.name, [each.names for each in instances]


def _texts(folder: Path) -> dict[Path, str]:
    main = next((folder / name for name in _FILES if (folder / name).is_file()), None)
    if main is None:
        return {}
    local = [folder / f"{dot}kitchen.local{main.suffix}" for dot in (".", "")]
    texts = {path: read(path) for path in [main, *[path for path in local if path.is_file()][:1]]}
    for path, text in texts.items():
        if "\0" in text:
            raise error(f"{path.name} is not UTF-8 text", hint="save it with the encoding UTF-8")
    return texts


def _merged(texts: dict[Path, str]) -> Kitchen:
    files = {path: expand(text) for path, text in texts.items()}
    layers = [mapping(parse(each.text, path, each.lines)) for path, each in files.items()]
    for layer in layers:
        # A section may be just its plugin's name, or empty.
        layer |= {key: _plugin(layer[key]) for key in _SECTIONS if key in layer}
    return Kitchen(files, reduce(merge_settings, layers))


def runs_on(entry: dict[str, Any], platform: str) -> bool:
    """For a suite or a hook. With `includes`, Kitchen does not look at `excludes`."""
    if includes := listed(entry.get("includes")):
        return any(_fits(str(rule), platform) for rule in includes)
    return not any(_fits(str(rule), platform) for rule in listed(entry.get("excludes")))


def _fits(rule: str, platform: str) -> bool:
    if not (written := re.fullmatch(r"/(.*)/([ix]*)", rule)):
        return rule == platform
    try:
        return bool(re.search(f"(?{written[2]}:{written[1]})".replace(r"\z", r"\Z"), platform))
    except re.error as failure:
        raise error(f"cannot read the platform filter {rule}: {failure.msg}") from None


def _plugin(value: Any) -> dict[str, Any]:
    return {"name": value} if isinstance(value, str) else mapping(value)


def _section(layer: dict[str, Any], key: str) -> dict[str, Any]:
    """With its older spellings."""
    older: dict[str, Any] = {}
    if key == "driver":
        older = _plugin(layer.get("driver_plugin")) | mapping(layer.get("driver_config"))
    elif key == "verifier" and "busser" in layer:
        older = {"name": "busser"}
    return dict(merge_settings(older, _plugin(layer.get(key))))
