"""Libraries that take long to import, and that many commands never need: `slow.idna.encode(...)`."""

from typing import TYPE_CHECKING

from dnsb.core import lazy

if TYPE_CHECKING:
    import difflib
    from concurrent import futures
    from importlib import metadata

    import idna
    import jinja2
    import yaml
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
    from dns import exception as dns_exception
    from dns import name as dns_name
    from dns import rdata as dns_rdata
    from dns import rdataclass as dns_rdataclass
    from dns import rdatatype as dns_rdatatype
    from dns.rdtypes import svcbbase as dns_svcb

    __all__ = [
        "difflib",
        "dns_exception",
        "dns_name",
        "dns_rdata",
        "dns_rdataclass",
        "dns_rdatatype",
        "dns_svcb",
        "ec",
        "ed25519",
        "futures",
        "hashes",
        "idna",
        "jinja2",
        "metadata",
        "rsa",
        "serialization",
        "x509",
        "yaml",
    ]
else:
    __getattr__ = lazy.table(
        {
            "difflib": "difflib",
            "dns_exception": "dns.exception",
            "dns_name": "dns.name",
            "dns_rdata": "dns.rdata",
            "dns_rdataclass": "dns.rdataclass",
            "dns_rdatatype": "dns.rdatatype",
            "dns_svcb": "dns.rdtypes.svcbbase",
            "ec": "cryptography.hazmat.primitives.asymmetric.ec",
            "ed25519": "cryptography.hazmat.primitives.asymmetric.ed25519",
            "futures": "concurrent.futures",
            "hashes": "cryptography.hazmat.primitives.hashes",
            "idna": "idna",
            "jinja2": "jinja2",
            "metadata": "importlib.metadata",
            "rsa": "cryptography.hazmat.primitives.asymmetric.rsa",
            "serialization": "cryptography.hazmat.primitives.serialization",
            "x509": "cryptography.x509",
            "yaml": "yaml",
        }
    )
