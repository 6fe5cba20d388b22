"""A CA of the lab. It signs at build time, so its key never enters a container."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from ipaddress import ip_address
from typing import TYPE_CHECKING, NamedTuple, cast

from dnsb.core.inputs import digest
from dnsb.core.keys import Algorithm, KeyPair

if TYPE_CHECKING:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey

    from dnsb.context import Context

_DAY = 86_400
# Nothing renews a certificate, so it has to outlast the lab.
_LIFETIME = 20 * 365 * _DAY


class Authority(NamedTuple):
    """`name` is the one that its keys and certificates are kept under, and `title` the one that they show."""

    name: str
    title: str


class Credentials(NamedTuple):
    certificate: str
    key: str


class Issued(NamedTuple):
    """PEM text. `identities` is by certname."""

    ca: str
    crl: str
    identities: dict[str, Credentials]


class Subject(NamedTuple):
    """What a certificate says beyond its certname: DNS names, and text by the OID of its extension."""

    names: Sequence[str] = ()
    extensions: Mapping[str, str] = {}


def issue(context: Context, authority: Authority, wanted: Mapping[str, Subject]) -> Issued:
    """A certificate for each certname. A kept one serves until its subject changes."""
    key_name = f"{authority.name}-ca"
    algorithms: dict[str, Algorithm] = {key_name: "rsa-2048"}
    algorithms.update((f"{authority.name}/{certname}", "rsa-2048") for certname in wanted)
    keys = context.keys(algorithms)
    signer = _Signer(authority.title, keys[key_name], context.now)

    kept = context.state.section(authority.name)
    if kept.get("key") != digest(keys[key_name].public.encode()):
        kept.update(key=digest(keys[key_name].public.encode()), ca=signer.ca(), crl=signer.crl(), issued={})
    identities = {}
    for certname, asked in wanted.items():
        key = keys[f"{authority.name}/{certname}"]
        subject = [digest(key.public.encode()), *sorted(asked.names)]
        subject += [f"{oid}={value}" for oid, value in sorted(asked.extensions.items())]
        if kept["issued"].get(certname, {}).get("for") != subject:
            kept["issued"][certname] = {"for": subject, "pem": signer.leaf(certname, asked, key)}
        identities[certname] = Credentials(kept["issued"][certname]["pem"], key.private)
    return Issued(kept["ca"], kept["crl"], identities)


class _Signer:
    """Imports cryptography, and parses the CA's key, only once there is something to sign."""

    def __init__(self, title: str, pair: KeyPair, now: int) -> None:
        self._title = title
        self._pair = pair
        # A day back, for an engine in a virtual machine whose clock lags.
        self._start = datetime.fromtimestamp(now - _DAY, UTC)
        self._end = datetime.fromtimestamp(now + _LIFETIME, UTC)

    @cached_property
    def _key(self) -> RSAPrivateKey:

        from cryptography.hazmat.primitives import serialization

        # dnsb made this key itself, and checking its primes takes longer than all the signing.
        key = serialization.load_pem_private_key(
            self._pair.private.encode(), None, unsafe_skip_rsa_key_validation=True
        )
        return cast("RSAPrivateKey", key)

    def ca(self) -> str:
        return self._certificate(self._title, self._pair, [], authority=True)

    def leaf(self, certname: str, subject: Subject, pair: KeyPair) -> str:
        from cryptography import x509

        names = sorted(subject.names)
        purpose = x509.oid.ExtendedKeyUsageOID
        purposes = [purpose.CLIENT_AUTH, purpose.SERVER_AUTH] if names else [purpose.CLIENT_AUTH]
        extensions: list[x509.ExtensionType] = [x509.ExtendedKeyUsage(purposes)]
        if names:
            extensions.append(x509.SubjectAlternativeName(map(_alternative, names)))
        for oid, value in sorted(subject.extensions.items()):
            extensions.append(x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), _utf8(value)))
        return self._certificate(certname, pair, extensions, authority=False)

    def crl(self) -> str:

        from cryptography import x509

        builder = x509.CertificateRevocationListBuilder(_name(self._title), self._start, self._end)
        return self._sign(builder.add_extension(x509.CRLNumber(0), False))

    def _certificate(
        self, subject: str, pair: KeyPair, extensions: Sequence[x509.ExtensionType], *, authority: bool
    ) -> str:

        from cryptography import x509
        from cryptography.hazmat.primitives import serialization

        public = cast("RSAPublicKey", serialization.load_pem_public_key(pair.public.encode()))
        usage = x509.KeyUsage(
            digital_signature=not authority,
            key_encipherment=not authority,
            key_cert_sign=authority,
            crl_sign=authority,
            content_commitment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        builder = (
            x509.CertificateBuilder()
            .issuer_name(_name(self._title))
            .subject_name(_name(subject))
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(self._start)
            .not_valid_after(self._end)
            .add_extension(x509.BasicConstraints(authority, None), True)
            .add_extension(usage, True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, False)
        return self._sign(builder)

    def _sign(self, builder: x509.CertificateBuilder | x509.CertificateRevocationListBuilder) -> str:

        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization

        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            builder.add_extension(issuer, False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
            .decode()
        )


def _alternative(name: str) -> x509.GeneralName:
    from cryptography import x509

    return x509.IPAddress(ip_address(name[3:])) if name.startswith("ip:") else x509.DNSName(name)


def _utf8(text: str) -> bytes:
    """A UTF8String in DER."""
    data = text.encode()
    size = len(data).to_bytes((len(data).bit_length() + 7) // 8 or 1)
    return b"\x0c" + (size if len(data) < 0x80 else bytes([0x80 | len(size)]) + size) + data


def _name(common_name: str) -> x509.Name:

    from cryptography import x509

    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
