"""The builtins and modules of a confined script: chosen functions, since a whole module leads to `os`."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from string import Formatter
from types import CodeType, FrameType, ModuleType, SimpleNamespace, TracebackType
from typing import Any

from dnsb.sandbox import zones
from dnsb.sandbox.files import TEMPFILE, LabPath
from dnsb.sandbox.policy import Refused, check_attribute

_BUILTINS = """
    abs all any ascii bin bool bytearray bytes callable chr complex dict divmod enumerate filter float format
    frozenset hash hex int isinstance issubclass iter len list map max min next object oct ord pow print range
    repr reversed round set slice sorted str sum tuple zip
    ArithmeticError AssertionError AttributeError Exception FileExistsError FileNotFoundError ImportError
    IndexError IsADirectoryError KeyError LookupError NameError NotADirectoryError NotImplementedError OSError
    OverflowError PermissionError RuntimeError StopIteration TypeError UnicodeDecodeError UnicodeEncodeError
    UnicodeError ValueError ZeroDivisionError
"""
_WITHHELD = "breakpoint compile delattr dir eval exec globals id input locals open setattr vars"
# "*" is every public name, for the two modules that hold nothing but functions and numbers.
MODULES = {
    "base64": """b16decode b16encode b32decode b32encode b32hexdecode b32hexencode b64decode b64encode
        b85decode b85encode standard_b64decode standard_b64encode urlsafe_b64decode urlsafe_b64encode""",
    "collections": "ChainMap Counter OrderedDict defaultdict deque namedtuple",
    "copy": "copy deepcopy",
    "csv": "DictReader Error QUOTE_ALL QUOTE_MINIMAL QUOTE_NONE QUOTE_NONNUMERIC reader",
    "dns": "",
    "dnsbuilder": "",
    "hashlib": """blake2b blake2s md5 new pbkdf2_hmac sha1 sha224 sha256 sha384 sha512 sha3_224
        sha3_256 sha3_384 sha3_512""",
    "ipaddress": """AddressValueError IPv4Address IPv4Interface IPv4Network IPv6Address IPv6Interface
        IPv6Network NetmaskValueError collapse_addresses ip_address ip_interface ip_network
        summarize_address_range""",
    "itertools": "*",
    "json": "JSONDecodeError dumps loads",
    "math": "*",
    "pathlib": "",
    "re": """A ASCII DOTALL I IGNORECASE M MULTILINE Match Pattern S VERBOSE X compile error escape findall
        finditer fullmatch match search split sub subn""",
    "string": """Template ascii_letters ascii_lowercase ascii_uppercase capwords digits hexdigits octdigits
        printable punctuation whitespace""",
    "tempfile": "",
    "textwrap": "dedent fill indent shorten wrap",
    "yaml": "YAMLError safe_dump safe_dump_all safe_load safe_load_all",
}
_SUBMODULES = {
    "dns.exception": "DNSException FormError SyntaxError",
    "dns.name": "Name empty from_text from_unicode root",
    "dns.rdata": "from_text",
    "dns.rdataclass": "ANY CH IN from_text to_text",
    "dns.rdataset": "from_rdata from_rdata_list from_text from_text_list",
    "dns.rdatatype": """A AAAA ANY CAA CDNSKEY CDS CNAME DNAME DNSKEY DS HTTPS MX NAPTR NONE NS NSEC NSEC3
        NSEC3PARAM PTR RRSIG SOA SRV SSHFP SVCB TLSA TXT from_text to_text""",
    "dns.reversename": "from_address to_address",
    "dns.rrset": "from_rdata from_rdata_list from_text from_text_list",
    "dns.zone": "BadZone NoNS NoSOA UnknownOrigin",
    "dnsbuilder.io": "",
}
# What DNSB's scripts import from it. A trusted script has these too.
DNSBUILDER: dict[str, dict[str, Any]] = {
    "dnsbuilder": {"DNSBPath": LabPath, "Zone": zones.ZoneName},
    "dnsbuilder.io": {"DNSBPath": LabPath},
}
# In place of what would use the disk itself.
_STAND_INS: dict[str, dict[str, Any]] = {
    **DNSBUILDER,
    "dns.zone": {"from_file": zones.from_file, "from_text": zones.from_text},
    "pathlib": dict.fromkeys(("Path", "PosixPath", "PurePath", "PurePosixPath"), LabPath),
    "tempfile": TEMPFILE,
}


class _ModuleProxy(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        offered = ", ".join(vars(self))
        raise AttributeError(f"a script has no '{name}' in this module, only: {offered}")


@cache
def _module(name: str) -> _ModuleProxy:
    offered = (MODULES | _SUBMODULES)[name]
    real: Any = import_module(name) if offered else None
    names = [word for word in dir(real) if word[0] != "_"] if offered == "*" else offered.split()
    members = {word: getattr(real, word) for word in names} | _STAND_INS.get(name, {})
    for inner in (inner for inner in _SUBMODULES if inner.startswith(f"{name}.")):
        members[inner.partition(".")[2]] = _module(inner)
    if name == "yaml":
        members.update(dump=real.safe_dump, load=real.safe_load)
    elif name == "copy":
        # Without `memo`, which would collect the private insides of what is copied.
        members.update(deepcopy=lambda value: real.deepcopy(value))
    return _ModuleProxy(**members)


def _import(name: str, _globals: Any = None, _locals: Any = None, wanted: Any = None, level: int = 0) -> Any:
    if isinstance(wanted, list):
        # No import statement passes a list. This is C code, which takes the module from `sys.modules`.
        import_module(name)
        return None
    package = name.partition(".")[0]
    if level or name not in MODULES | _SUBMODULES:
        offered = [inner for inner in _SUBMODULES if inner.startswith(f"{package}.")] or MODULES
        raise Refused(f"a script cannot import '{'.' * level}{name}', only: {', '.join(offered)}")
    for member in wanted or ():
        getattr(_module(name), member)
    return _module(name if wanted else package)


def _checked(template: str) -> str:
    """`str.format` follows attributes by itself, so its fields are checked as a script's own are."""
    for _, field, specification, _ in Formatter().parse(template):
        for attribute in re.findall(r"\.([^.\[]*)", re.sub(r"\[[^\]]*\]", "[", field or "")):
            check_attribute(attribute)
        _checked(specification or "")
    return template


def _format(template: str, /, *args: Any, **kwargs: Any) -> str:
    return _checked(template).format(*args, **kwargs)


def _format_map(template: str, mapping: Any, /) -> str:
    return _checked(template).format_map(mapping)


_FORMATS: dict[str, Callable[..., str]] = {"format": _format, "format_map": _format_map}


def _attribute(owner: Any, name: str) -> Any:
    """Every `owner.name` of a script. The name was checked when the script was compiled."""
    value = getattr(owner, name)
    if name in _FORMATS:
        if value is getattr(str, name):
            return _FORMATS[name]
        if isinstance(text := getattr(value, "__self__", None), str):
            return partial(_FORMATS[name], text)
    if name == "to_file" and callable(value):
        return partial(zones.to_file, owner)
    # An AttributeError's `obj` may be any object from inside a library. The other opens a file.
    inner = (name == "obj" and isinstance(owner, AttributeError)) or name == "to_styled_file"
    if inner or isinstance(value, (ModuleType, FrameType, CodeType, TracebackType)):
        raise Refused(f"a script cannot use the attribute '{name}'")
    return value


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    if type(name) is not str:
        raise TypeError("an attribute's name must be a string")
    check_attribute(name)
    return _attribute(owner, name) if not default or hasattr(owner, name) else default[0]


def _hasattr(owner: Any, name: str) -> bool:
    return hasattr(owner, name)


def _type(value: Any, *rest: Any) -> type:
    if rest or isinstance(value, type):
        raise Refused("a script can use type() only to ask for the type of a value")
    return str if isinstance(value, str) else type(value)


def _withheld(name: str) -> Callable[..., None]:
    def refuse(*_args: Any, **_kwargs: Any) -> None:
        instead = "; fs.read_text(path) reads a file of the lab" if name == "open" else ""
        raise Refused(f"a script cannot call {name}(){instead}")

    return refuse


BUILTINS = {
    **{name: getattr(builtins, name) for name in _BUILTINS.split()},
    **{name: _withheld(name) for name in _WITHHELD.split()},
    "__import__": _import,
    "_getattr_": _attribute,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "type": _type,
}
