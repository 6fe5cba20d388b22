"""The user's environments and modules, as the code folder of a Puppet server or a masterless node."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dnsb.core.files import FOLDER, File, Tree, link_to
from dnsb.core.inputs import Inputs, digest, display
from dnsb.core.model import Service
from dnsb.core.problems import LabError, Pos, error, position
from dnsb.core.served import broken_links
from dnsb.core.values import Text
from dnsb.images.puppet import environment, loaded_ruby, module, nodes, r10k
from dnsb.images.puppet.module import MODULE
from dnsb.images.puppet.modulepath import ModulePath
from dnsb.images.puppet.nodes import puppet_options
from dnsb.interfaces.agent import ManifestCode

if TYPE_CHECKING:
    from dnsb.context import Context

CODE = "/etc/puppet/code"
DEFAULT_ENVIRONMENT = "production"
ENVIRONMENT = r"[a-z0-9_]+"
SITE = f"{CODE}/environments/{DEFAULT_ENVIRONMENT}/manifests/site.pp"
# How the path of `Code.applied` starts, where it is compiled.
APPLIED = "/dev/shm/.dnsb-manifest-"
# The main manifest of an environment that has the wrong modules.
REFUSAL = "dnsb-missing-modules.pp"
_ENVIRONMENT_PARTS = ("manifests/", "modules/", "environment.conf", "Puppetfile")


class Code(NamedTuple):
    """The user's folders, by name. Without a folder, `production` is empty: the server needs it to start."""

    environments: dict[str, Path | None]
    modules: dict[str, Path]
    # Where the lab names them.
    written: Pos | None = None
    manifest: Path | None = None
    # By environment.
    modulepaths: Mapping[str, ModulePath] = {}
    stand_ins: Sequence[str] = ()
    # What one run applies in place of the node's catalog.
    applied: ManifestCode | None = None

    @property
    def installs(self) -> list[r10k.Install]:
        return [install for modulepath in self.modulepaths.values() for install in modulepath.installs]

    def folders(self) -> dict[str, Path]:
        """Each folder by its path in the container."""
        by_path = {f"{CODE}/environments/{name}": path for name, path in self.environments.items() if path}
        return by_path | {f"{CODE}/modules/{name}": path for name, path in self.modules.items()}


class _Module(NamedTuple):
    name: str
    path: Path
    written: Text
    # Whether the lab names this very folder, and not one around it.
    alone: bool


def code_of(server: Service, context: Context) -> Code:
    return context.shared(_by_server)[server.name]


def _by_server(context: Context) -> dict[str, Code]:
    servers = nodes.with_role(context.lab, *nodes.COMPILERS)
    return {server.name: _find(server, context) for server in servers}


def _find(server: Service, context: Context) -> Code:
    options = puppet_options(server)
    code_key = options.code
    written = code_key if isinstance(code_key, dict) else {DEFAULT_ENVIRONMENT: code_key} if code_key else {}
    environments: dict[str, Path | None] = {DEFAULT_ENVIRONMENT: None}
    for name, folder in written.items():
        environments[str(name)] = None
        with context.problems.collect():
            if not re.fullmatch(ENVIRONMENT, name):
                hint = "use lower-case letters, digits and '_'"
                raise error(f"Puppet does not accept '{name}' as an environment's name", name, hint)
            environments[str(name)] = _environment(folder, context)
    by_name: dict[str, _Module] = {}
    for folder in options.modules:
        with context.problems.collect():
            for given in _modules(folder, context):
                if by_name.setdefault(given.name, given).path != given.path:
                    _clash(by_name[given.name], given, context)
    code = Code(
        environments,
        {name: entry.path for name, entry in by_name.items()},
        position(options.code) or position(options.written),
    )
    with context.problems.collect():
        code = code._replace(manifest=_manifest(options.manifest, environments[DEFAULT_ENVIRONMENT], context))
    with context.problems.collect():
        return _with_modulepaths(code, server, context)
    return code


def _manifest(written: Text | None, production: Path | None, context: Context) -> Path | None:
    if not written:
        return None
    if production:
        hint = "put it into that folder's 'manifests'"
        raise error(
            "'manifest' stands in for the environment 'production', which 'code' gives", written, hint
        )
    path = context.inputs.locate(written)
    context.inputs.file(path, written)
    return path


def _with_modulepaths(code: Code, server: Service, context: Context) -> Code:
    options = puppet_options(server)
    paths = {
        name: ModulePath(server, name, path, code.modules, context)
        for name, path in code.environments.items()
    }
    for key in ("puppetfile", "dependencies"):
        if options.written.get(key) and not server.image.generated:
            raise error(
                f"'puppet.{key}' has no effect: dnsb does not make this image", options.written.key(key)
            )
    if options.puppetfile and not any(path.declared for path in paths.values()):
        hint = "for what metadata.json declares, use 'dependencies'"
        message = "'puppet.puppetfile' has no effect: no environment has a Puppetfile"
        raise error(message, options.written.key("puppetfile"), hint)
    lines = [line for name in options.stand_ins for line in _stand_in(name, list(paths.values()), context)]
    return code._replace(modulepaths=paths, stand_ins=list(dict.fromkeys(lines)))


def _stand_in(name: Text, paths: Sequence[ModulePath], context: Context) -> list[str]:
    if lines := [line for path in paths for line in path.stand_ins.get(name, ())]:
        return lines
    offer = next(filter(None, (path.offer(name) for path in paths)), None)
    if offer is None:
        hint = "name its folder under 'modules', or its package under the image's 'util'"
        hint = hint if re.fullmatch(MODULE, name) else "write the module's name alone, without its author"
        context.problems.error(f"the lab has no module '{name}' that could stand in", name, hint)
    elif any(name in path.asked for path in paths):
        context.problems.warn(f"{offer} is what the code asks for, and no stand-in", name, "remove this")
    else:
        return [f"{offer} stands in for '{name}', of which the code names no author or version"]
    return []


def _folder(written: Text, context: Context) -> Path:
    path = context.inputs.locate(written)
    if context.inputs.kind(path) != "folder":
        hint = "name the folder that holds 'manifests'" if path.suffix == ".pp" else None
        raise error(f"'{written}' is not a folder", written, hint)
    return path


def _environment(written: Text, context: Context) -> Path:
    path = _folder(written, context)
    tree = environment.files(path, context.inputs, written)
    if not any(part in tree for part in _ENVIRONMENT_PARTS):
        hint = "an environment's folder holds 'manifests', 'modules' or 'environment.conf'"
        if "environments/" in tree:
            hint = f"name each environment, as in code: {{production: {written}/environments/production}}"
        context.problems.warn(f"Puppet will find no code in '{written}'", written, hint)
    return path


def _modules(written: Text, context: Context) -> Iterator[_Module]:
    """The modules in a folder, or the folder itself if it is one."""
    path, inputs = _folder(written, context), context.inputs
    alone = module.is_module(path, inputs)
    folders = [path for path in module.entries(path, inputs) if inputs.kind(path) == "folder"]
    # A folder that has its module's very name comes first, as Puppet itself would see only that.
    for folder in [path] if alone else sorted(folders, key=lambda path: not re.fullmatch(MODULE, path.name)):
        # A link to a module is usual, as in spec/fixtures. Any other may lead to anything on this computer.
        if (
            not alone
            and inputs.link(folder)
            and not module.is_module(folder, inputs)
            and not module.is_puppets(folder, inputs)
        ):
            message = f"the link '{display(folder)}' leads to no module, so it is not copied"
            context.problems.warn(message, written, "if it is one, name it under 'puppet.modules' too")
            continue
        said = _metadata(folder, context)
        name = (
            module.name_of(folder, said, inputs, "" if alone else folder.name)
            if alone or said
            else folder.name
        )
        if not alone and re.fullmatch(MODULE, folder.name) and name not in module.namespaces(folder, inputs):
            name = folder.name
        if re.fullmatch(MODULE, name):
            module.files(folder, inputs, written)
            yield _Module(name, folder, written, alone)
        else:
            hint = "a module's name is lower-case letters, digits and '_'"
            context.problems.warn(f"Puppet will ignore '{display(folder)}'", written, hint)


def _metadata(folder: Path, context: Context) -> module.Metadata | None:
    try:
        return module.metadata(folder, context.inputs)
    except LabError as failure:
        # Puppet too goes on without it.
        context.problems.extend(problem._replace(severity="warning") for problem in failure.problems)
        return None


def _clash(first: _Module, second: _Module, context: Context) -> None:
    first_path, other = display(first.path), display(second.path)
    side_by_side = first.written is second.written and first.path.name != first.name
    if side_by_side or (first.alone and second.alone):
        message = f"'{first_path}' and '{other}' are both the module '{first.name}'"
        context.problems.error(message, second.written, "Puppet loads one module of a name: leave one out")
    else:
        # As on a module path, the first of a name hides the others.
        context.problems.warn(f"'{first_path}' hides the module '{other}'", second.written)


def code_files(code: Code, context: Context) -> Tree:
    """The code folder's files."""
    inputs = context.inputs
    files = {f"{CODE}/environments/{name}/": File(b"", 0o755, "live") for name in code.environments}
    trees = {f"modules/{name}": module.files(path, inputs) for name, path in code.modules.items()}
    for name, modulepath in code.modulepaths.items():
        trees[f"environments/{name}"] = _environment_files(code.environments[name], modulepath, inputs)
    for target, tree in trees.items():
        for name, file in tree.items():
            # Only a file that agents fetch shows its mode. The server's Ruby must be able to load the others.
            mode = (
                file.mode if module.is_served(name) else file.mode | (0o055 if file.mode & 0o100 else 0o044)
            )
            files[f"{CODE}/{target}/{name}"] = File(
                file.data, mode, "reload" if loaded_ruby.is_kept(name, file.data) else "live"
            )
    for target, path in code.folders().items():
        tree = trees.get(target.removeprefix(f"{CODE}/"), {})
        tree = {
            name: file for name, file in tree.items() if file.link and file.link == inputs.link(path / name)
        }
        for name, message in broken_links(path, tree, target, files, inputs):
            if not module.is_served(name) and "/spec/" not in f"/{name}":
                hint = "name a module under 'puppet.modules'; commit other code to the same git repository"
                context.problems.warn(message, code.written, hint)
    if code.manifest:
        files[SITE] = File(inputs.code_file(code.manifest).data, 0o644, "live")
    return files


def _environment_files(path: Path | None, modulepath: ModulePath, inputs: Inputs) -> Tree:
    links = modulepath.installed | {
        place: f"{CODE}/modules/{name}" for place, name in modulepath.linked.items()
    }
    gone = tuple(f"{place}/" for place in (*links, *modulepath.replaced))
    own = environment.files(path, inputs) if path else {}
    tree = {name: file for name, file in own.items() if not f"{name}/".startswith(gone)}
    for place, target in links.items():
        folders = Path(place).parents[:-1]
        if not place.startswith(("/", "../")) and not any(str(folder) in tree for folder in folders):
            tree |= {f"{folder}/": FOLDER for folder in folders} | {place: link_to(target)}
    written = environment.conf(path, inputs) if path else ""
    text = environment.adapted(written, tree, modulepath.parts)
    if modulepath.refusals:
        message = re.sub(r"['\\]", r"\\\g<0>", "\n".join(dict.fromkeys(modulepath.refusals)))
        tree[REFUSAL] = File(f"fail('{message}')\n".encode(errors="replace"))
        text = environment.with_setting(text, "manifest", REFUSAL)
        # `puppet apply FILE` passes over that, and must not find the wrong modules either.
        text = environment.with_setting(text, "modulepath", "dnsb-missing-modules")
    if text != written:
        tree[environment.CONF] = File(text.encode())
    return tree


def code_id(environment: str, files: Tree) -> str:
    """A digest of all that the environment's catalogs can draw on."""
    folders = (f"{CODE}/environments/{environment}/", f"{CODE}/modules/")
    summary = (f"{path}\0{digest(file.data)}" for path, file in files.items() if path.startswith(folders))
    return digest(os.fsencode("".join(summary)))
