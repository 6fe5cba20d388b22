"""The one door to the user's files and environment.

All that passes is noted with a fingerprint. That is how an unchanged rebuild knows that it may be
skipped, and how `watch` knows what to follow.
"""

from __future__ import annotations

import codecs
import os
import re
import stat
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path

from dnsb.core import limits, unsupported, walk
from dnsb.core.files import FOLDER, File, Tree, link_to
from dnsb.core.ignore import Ignored
from dnsb.core.paths import RESOURCES, TEMPLATES, absolute
from dnsb.core.problems import LabError, Pos, Source, error, position, suggest

RESOURCE = "resource:"
FILE = "file:"
GIT = "git://"
_URL = re.compile(r"(https?|ftps?|sftp|s3|gs|ssh|git\+\w+)://")
_IGNORE = ".dockerignore"
_TOO_LARGE = {
    "tree": "put it under 'mounts', which copies nothing",
    "code": "keep large files out of the code",
    "context": f"name what the image does not need in a '{_IGNORE}' beside the Dockerfile",
}
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def display(path: Path) -> str:
    """A path as messages show it: short, and usable from the current folder."""
    if path.is_relative_to(RESOURCES):
        return f"{RESOURCE}/{path.relative_to(RESOURCES)}"
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def is_shipped(value: object) -> bool:
    """Whether a value is written in one of dnsb's own files."""
    pos = position(value)
    return bool(pos and pos.source.name.startswith(RESOURCE))


def local_path(name: str, at: object = None) -> str:
    """`file:/x`, `file:///x` and `file:x` as the paths `/x` and `./x`. Any other name stays as it is."""
    if not name.startswith(FILE):
        return name
    path = re.sub(r"^//(localhost)?(?=/)|^//(?=\.\.?/)", "", name.removeprefix(FILE))
    if path.startswith("//") or not path:
        hint = "write file:///ABSOLUTE/PATH or file:RELATIVE/PATH"
        raise error(f"'{name}' is not a path on this machine", position(name) or at, hint)
    return path if path.startswith(("/", "./", "../", "~/")) else f"./{path}"


def refuse_url(name: str, at: object = None) -> None:
    if match := _URL.match(name):
        hint = "fetch it and name its path, or name a repository as git://HOST/ORG/REPO.git#PATH?ref=REF"
        raise error(f"dnsb does not fetch files from '{match[0]}' addresses", position(name) or at, hint)


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """Text with LF line ends, from UTF-8, or from UTF-16 or UTF-32 with a byte order mark."""
    encoding = next((encoding for bom, encoding in _BOMS if data.startswith(bom)), "utf-8-sig")
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as failure:
        start = failure.object[: failure.start].decode(encoding, "replace")
        pos = Pos(
            Source(name, data.decode(encoding, "replace")),
            start.count("\n") + 1,
            len(start) - start.rfind("\n"),
        )
        raise error("this file is not UTF-8 text", pos, "save it with the encoding UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def script_file(data: bytes, mode: int) -> File:
    """A file of the lab itself. A script loses its CRLF and its BOM, or the kernel could not run it."""
    body = data.removeprefix(codecs.BOM_UTF8)
    if body.startswith(b"#!") and b"\0" not in body:
        data = body.replace(b"\r\n", b"\n")
    return File(data, mode & 0o777)


class Inputs:
    """`root` is the folder that the lab's relative paths start from."""

    # Whether these are the files of a commit, which is compiled or converged but not tested.
    of_a_commit = False

    def __init__(self, root: Path) -> None:
        self.root = root
        # (kind, subject) -> fingerprint; `unchanged` asks each question again.
        # A kind may have arguments, each behind a NUL.
        self.seen: dict[tuple[str, str], str] = {}
        # Gives the place of a `git://` path. Only a build has it.
        self.remote: Callable[[str, object], Path] | None = None
        # The names of those that the lab asks for with `${env.X}`.
        self.variables: set[str] = set()
        # Those that a script looked at, and may or may not have put into the lab.
        self.script_variables: set[str] = set()
        # The files of `${read.X}`.
        self.texts: set[str] = set()
        self._files: dict[Path, File] = {}
        self._trees: dict[tuple[str, str], Tree] = {}

    def env(self, name: str) -> str | None:
        value = os.environ.get(name)
        self.seen["env", name] = "unset" if value is None else digest(os.fsencode(value))
        return value

    def variable(self, name: str) -> str | None:
        self.variables.add(name)
        return self.env(name)

    def script_variable(self, name: str) -> str | None:
        self.script_variables.add(name)
        return self.env(name)

    def env_names(self) -> list[str]:
        names = sorted(os.environ)
        self.seen["env-names", ""] = digest(os.fsencode("\0".join(names)))
        return names

    def kind(self, path: Path) -> str:
        """'file', 'folder', 'other' or 'missing'."""
        try:
            mode = path.stat().st_mode
            file_kind = "folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "other"
        except (OSError, ValueError):
            file_kind = "missing"
        self.seen["kind", str(path)] = file_kind
        return file_kind

    def glob(self, pattern: str) -> list[str]:
        """Absolute paths that match an absolute pattern, in which `**` spans folders."""
        self.seen["glob", pattern] = "endless"
        try:
            paths = sorted(path for path in walk.matches(pattern) if not self._in_output(Path(path)))
        except walk.TooManyFolders as failure:
            raise error(str(failure)) from None
        self.seen["glob", pattern] = digest(os.fsencode("\0".join(paths)))
        return paths

    def _in_output(self, path: Path) -> bool:
        folders = (path, *path.parents)
        return any(walk.is_output(folder, self.root) for folder in folders if folder != self.root)

    def candidates(self, name: str, at: object = None) -> list[Path]:
        """Where a path may be: beside the file that `at`, or else `name`, is written in; then in `root`."""
        if name.startswith(RESOURCE):
            path = Path(os.path.normpath(RESOURCES / name.removeprefix(RESOURCE).lstrip("/")))
            return [path] if path.is_relative_to(RESOURCES) else []
        pos = position(at) or position(name)
        folders = [pos.source.path.parent] if pos and pos.source.path else []
        spelled = local_path(name, at)
        spelled = os.path.expanduser(spelled) if spelled.startswith("~/") else spelled
        paths = [folder / spelled for folder in (*folders, self.root)]
        if ".." in spelled:
            for path in paths:
                self._resolved(path)
        # Last, what '..' would mean if no folder on the way were a link.
        return list(dict.fromkeys([*map(absolute, paths), *(Path(os.path.normpath(path)) for path in paths)]))

    def _resolved(self, path: Path) -> None:
        self.seen["resolved", str(path)] = str(absolute(path))

    def _places(self, name: str, at: object) -> list[Path]:
        if name.startswith(("temp:/", "key:/")):
            hint = "here, name a file or folder of the lab; this one can be the source of a volume"
            raise error(f"'{name}' is not on disk", position(name) or at, hint)
        if self.remote and name.startswith(GIT):
            self.seen["remote", str(name)] = str(self.remote(name, at))
        # After a skipped build, it is where the last one found it.
        fetched = self.seen.get(("remote", name))
        return [Path(fetched)] if fetched else self.candidates(name, at)

    def find(self, name: str, at: object = None) -> Path | None:
        return next((path for path in self._places(name, at) if self.kind(path) != "missing"), None)

    def locate(self, name: str, at: object = None) -> Path:
        """As `find`, but a missing path is an error."""
        if path := self.find(name, at):
            return path
        refuse_url(name, at)
        unsupported.refuse_resource(name, at if position(at) else name)
        hint = None
        if "\\" in name:
            hint = "write paths with '/', not '\\'"
        for tried in self._places(name, at):
            if hint is None and os.path.isdir(tried.parent) and os.access(tried.parent, os.R_OK):
                hint = suggest(tried.name, sorted(os.listdir(tried.parent)), listing=False)
        raise error(f"no such file or folder: '{name}'", at if position(at) else name, hint)

    def file(self, path: Path, at: object = None, limit: int = limits.COPIED_BYTES) -> File:
        file = self.code_file(path, at, limit)
        return script_file(file.data, file.mode)

    def code_file(self, path: Path, at: object = None, limit: int = limits.COPIED_BYTES) -> File:
        """A file under test, byte for byte."""
        if path not in self._files:
            self.seen["file", str(path)] = "unreadable"
            file = self._files[path] = _read(path, at, limit)
            self.seen["file", str(path)] = f"{file.mode:o}:{digest(file.data)}"
        return self._files[path]

    def source(self, path: Path, at: object = None, errors: str = "strict") -> Source:
        """A text file, decoded. `errors` is as for `bytes.decode`."""
        name = display(path)
        return Source(name, decode(self.file(path, at, limits.FILE_BYTES).data, name, errors), path)

    def tree(self, path: Path, at: object = None) -> Tree:
        """All below a folder, with links followed, but for editors' files and dnsb's own output."""
        return self._tree("tree", path, path, at)

    def build_context(self, dockerfile: Path, at: object = None) -> Tree:
        """The tree of a Dockerfile's folder, without what Docker is told to ignore."""
        return self._tree("context", dockerfile, dockerfile.parent, at)

    def code_tree(self, path: Path, at: object = None, without: Sequence[str] = ()) -> Tree:
        """A folder under test, byte for byte and with its links. `without` are globs of names at its top."""
        return self._tree("\0".join(("code", *without)), path, path, at)

    def link(self, path: Path) -> str | None:
        """Where a symbolic link leads, as it is written."""
        try:
            return os.readlink(path)
        except OSError:
            return None

    def git(self, folder: Path, *arguments: str) -> str:
        """What git prints there. Nothing if it fails, or is not installed."""
        try:
            answer = self._git(folder, arguments)
        except LabError:
            answer = ""
        self.seen["\0".join(("git", *arguments)), str(folder)] = digest(os.fsencode(answer))
        return answer

    def tracks(self, folder: Path, path: Path) -> bool:
        """Whether the repository that holds `folder` tracks `path`, or anything below it."""
        pattern = f":(literal){os.path.relpath(path, folder)}"
        return bool(self.git(folder, "ls-files", "--recurse-submodules", "--", pattern))

    def _git(self, folder: Path, arguments: Sequence[str]) -> str:
        from dnsb.core.git import git

        done = git(folder, *arguments)
        return "" if done.returncode else done.stdout.strip()

    def _tree(self, asked: str, subject: Path, top: Path, at: object) -> Tree:
        question = asked, str(subject)
        kind, *without = asked.split("\0")
        if question not in self._trees:
            self.seen[question] = "unreadable"
            ignored = self._ignored(subject, at) if kind == "context" else None
            links: Tree = {}

            def keeps(name: str) -> bool:
                if kind == "code" and (target := self.link(top / name)) is not None:
                    links[name] = link_to(target)
                return name in links

            def read(name: str) -> File:
                file = _read(top / name, at, limits.COPIED_BYTES)
                return file if kind == "code" else script_file(file.data, file.mode)

            try:
                names = self._measured(top, ignored, without, keeps, at)
            except walk.TooManyFolders:
                most = f"{limits.COPIED_BYTES >> 20} MiB or {limits.COPIED_FILES:,} files"
                raise error(
                    f"'{display(top)}' holds more than the limit of {most}", at, _TOO_LARGE[kind]
                ) from None
            tree = {name: FOLDER if name[-1] == "/" else links.get(name) or read(name) for name in names}
            summary = "".join(f"{name}\0{file.mode}{digest(file.data)}" for name, file in tree.items())
            self.seen[question] = digest(os.fsencode(summary))
            self._trees[question] = tree
        return self._trees[question]

    def _ignored(self, dockerfile: Path, at: object) -> Ignored | None:
        for path in (dockerfile.with_name(f"{dockerfile.name}{_IGNORE}"), dockerfile.with_name(_IGNORE)):
            if self.kind(path) == "file":
                source = self.source(path, at)
                try:
                    return Ignored(source.text, (dockerfile.name, path.name))
                except re.error as failure:
                    raise error(f"'{source.name}' has a bad pattern: {failure.msg}", at) from None
        return None

    def _measured(
        self,
        top: Path,
        ignored: Ignored | None,
        without: Sequence[str],
        keeps: Callable[[str], bool],
        at: object,
    ) -> list[str]:
        """The names to read. A folder past the limit is refused without being read."""

        def skips(name: str, is_folder: bool) -> bool:
            if ignored and ignored.skips(name, is_folder):
                return True
            if "/" not in name and any(fnmatchcase(name, pattern) for pattern in without):
                return True
            return is_folder and walk.is_output(top / name, self.root)

        names, size = [], 0
        try:
            for name, length in walk.entries(str(top), skips, keeps):
                names.append(name)
                size += length
                if size > limits.COPIED_BYTES or len(names) > limits.COPIED_FILES:
                    raise walk.TooManyFolders
        except OSError as failure:
            folder = display(Path(failure.filename or top))
            raise error(f"cannot read the folder '{folder}': {failure.strerror}", at) from None
        if ignored:
            # An ignored folder was entered only for the exceptions that it might hold.
            kept = [name for name in names if name.rstrip("/") not in ignored]
            holders = {f"{folder}/" for name in kept for folder in Path(name).parents}
            return [name for name in names if name in holders or name.rstrip("/") not in ignored]
        return names

    def unchanged(self, asked: str, subject: str, fingerprint: str) -> bool:
        kind, *arguments = asked.split("\0")
        try:
            if kind == "env":
                self.env(subject)
            elif kind == "env-names":
                self.env_names()
            elif kind == "glob":
                self.glob(subject)
            elif kind == "kind":
                self.kind(Path(subject))
            elif kind == "file":
                self.code_file(Path(subject))
            elif kind == "code":
                self.code_tree(Path(subject), without=arguments)
            elif kind == "remote":
                # The lock file tells when it moves.
                self.seen[asked, subject] = fingerprint
            elif kind == "git":
                self.git(Path(subject), *arguments)
            elif kind == "resolved":
                self._resolved(Path(subject))
            elif kind == "context":
                self.build_context(Path(subject))
            else:
                self.tree(Path(subject))
        except LabError:
            pass
        return self.seen[asked, subject] == fingerprint

    def read_below(self, top: Path) -> Tree:
        """What has been read at or below a path, by absolute path."""
        read = {str(path): file for path, file in self._files.items() if path.is_relative_to(top)}
        for (_, folder), tree in self._trees.items():
            if top.is_relative_to(folder) or Path(folder).is_relative_to(top):
                paths = ((f"{folder}/{name}", file) for name, file in tree.items())
                read |= {path: file for path, file in paths if f"{path}/".startswith(f"{top}/")}
        return read

    def read_outside_code(self) -> Tree:
        """The user's own files that have been read, by absolute path, but for the code under test."""
        read = {str(path): file for path, file in self._files.items()}
        others = [RESOURCES, TEMPLATES, *(path for (kind, _), path in self.seen.items() if kind == "remote")]
        for (kind, folder), tree in self._trees.items():
            if kind == "tree":
                read |= {f"{folder}/{name}": file for name, file in tree.items()}
            # A lab may lie in the repository that it tests.
            elif kind.startswith("code") and not self.root.is_relative_to(folder):
                others.append(folder)
        prefixes = tuple(f"{path}/" for path in others)
        return {path: file for path, file in read.items() if not f"{path}/".startswith(prefixes)}

    def paths(self) -> set[Path]:
        """The files and folders that were read or looked for."""
        contexts = {Path(subject).parent for kind, subject in self.seen if kind == "context"}
        kinds = ("kind", "file", "tree", "code")
        return contexts | {Path(subject) for kind, subject in self.seen if kind.startswith(kinds)}


def _read(path: Path, at: object, limit: int) -> File:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            what = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
            raise error(f"'{display(path)}' is {what}, not a file", at)
        if status.st_size > limit:
            raise error(f"'{display(path)}' is larger than the limit of {limit >> 20} MiB", at)
        # The owner must be able to read the copy back, to compare it.
        return File(path.read_bytes(), stat.S_IMODE(status.st_mode) | 0o400)
    except OSError as failure:
        raise error(f"cannot read '{display(path)}': {failure.strerror}", at) from None
