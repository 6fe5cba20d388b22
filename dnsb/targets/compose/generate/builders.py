"""Build contexts. Equal images are built once, by one builder service, and tagged by content."""

from __future__ import annotations

import re
from typing import Any

from dnsb.context import Context
from dnsb.core.container import Recipe
from dnsb.core.files import Tree
from dnsb.core.inputs import digest
from dnsb.core.problems import error
from dnsb.core.proxy import proxy_of
from dnsb.core.secrets import SECRETS
from dnsb.core.secrets.names import named_values
from dnsb.core.values import to_plain
from dnsb.targets.compose.generate import build_secrets

CONTEXTS = "_images"
PREFIX = "dnsb-image-"


class Builders:
    def __init__(self, context: Context) -> None:
        self._context = context
        # By identity: a recipe's files are too large to hash once for each service.
        self._tags: dict[int, str] = {}
        # The service that builds each image, by the image's tag.
        self.by_tag: dict[str, str] = {}
        self.files: Tree = {}
        self.services: dict[str, dict[str, Any]] = {}

    def tag_of(self, recipe: Recipe) -> str:
        if id(recipe) not in self._tags:
            self._tags[id(recipe)] = self._add(recipe)
        return self._tags[id(recipe)]

    def _add(self, recipe: Recipe) -> str:
        kind, secrets = recipe.software or "custom", ""
        if recipe.software:
            recipe, secrets = _without_secrets(recipe, self._context)
        build: dict[str, Any] = {"dockerfile": recipe.dockerfile} if recipe.dockerfile else {}
        if recipe.software is None:
            build["labels"] = {"dnsb.image": kind}
        files = ((name, file.mode & 0o100, digest(file.data)) for name, file in sorted(recipe.files.items()))
        content = digest(ascii([build, *files]).encode())[:12]
        version = re.sub(r"[^\w.-]", "_", f"{recipe.version}-") if recipe.version else ""
        name, tag = f"{kind}-{content}", f"dnsb/{kind}:{version}{content}"
        self.files.update((f"{CONTEXTS}/{name}/{path}", file) for path, file in recipe.files.items())
        # From here on, nothing bears on the tag.
        proxy = proxy_of(self._context.inputs)
        if arguments := proxy.variables | ({build_secrets.ARGUMENT: secrets} if secrets else {}):
            build["args"] = arguments
        # Only from the host's own network is its loopback within reach.
        if recipe.network or proxy.is_on_loopback:
            build["network"] = recipe.network or "host"
        # The usual 64 MiB are too little for a step that works in memory.
        if recipe.software and b"/dev/shm" in recipe.files["Dockerfile"].data:
            build["shm_size"] = "1g"
        self.services.setdefault(
            PREFIX + name,
            {
                "image": tag,
                "build": {"context": f"./{CONTEXTS}/{name}", **build},
                "pull_policy": "never",
                "network_mode": "none",
                "deploy": {"replicas": 0},
            },
        )
        self.by_tag[tag] = PREFIX + name
        return tag


def _without_secrets(recipe: Recipe, context: Context) -> tuple[Recipe, str]:
    inputs = context.inputs
    values = {name: inputs.env(name) or "" for name in (*inputs.variables, *inputs.script_variables)}
    named = list(named_values([values, to_plain(context.lab.doc.get("vars"))], SECRETS.redact))
    mirrors = {mirror for service in context.lab.services.values() if (mirror := service.image.mirror.apt)}
    for mirror in mirrors:
        path = mirror.partition("://")[2].partition("/")[2]
        if any(len(token) >= build_secrets.SHORTEST_TOKEN and token in path for token in named):
            message = "a secret in the path of 'mirror.apt' would stay in the image, as running nodes need it"
            raise error(message, mirror, "give it as a login: https://USER:TOKEN@HOST/PATH")
    tokens = [*values.values(), *named]
    files, secrets = build_secrets.without_secrets(recipe.files, tokens, mirrors)
    return recipe._replace(files=files), secrets
