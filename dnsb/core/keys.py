"""Makes key pairs, on all cores when there are many."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from dnsb.core.parallel import as_ready

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa


Algorithm = Literal["rsa-1024", "rsa-2048", "rsa-3072", "rsa-4096", "ecdsa-p256", "ecdsa-p384", "ed25519"]

_EXPONENT = 65537
# The two largest primes below 2**1024.
_KNOWN_PRIMES = (2**1024 - 105, 2**1024 - 179)


class KeyPair(NamedTuple):
    """PEM text. `private` is PKCS#1 for RSA, else PKCS#8; `public` is SubjectPublicKeyInfo."""

    private: str
    public: str


def make_key(algorithm: Algorithm) -> KeyPair:
    if algorithm.startswith("rsa-"):
        from cryptography.hazmat.primitives.asymmetric import rsa

        return _pair(rsa.generate_private_key(_EXPONENT, int(algorithm.removeprefix("rsa-"))))
    if algorithm == "ed25519":
        from cryptography.hazmat.primitives.asymmetric import ed25519

        return _pair(ed25519.Ed25519PrivateKey.generate())
    from cryptography.hazmat.primitives.asymmetric import ec

    return _pair(ec.generate_private_key(_curve(algorithm)))


def make_keys(algorithms: Sequence[Algorithm]) -> Iterator[KeyPair]:
    """One pair for each algorithm, in order."""
    # Threads suffice: OpenSSL searches for primes with the interpreter's lock released.
    return as_ready(make_key, algorithms, os.cpu_count() or 1)


@cache
def stand_in(algorithm: Algorithm) -> KeyPair:
    """A pair that signs like any other, but is no secret. Only for output that is not written."""
    if algorithm == "ed25519":
        from cryptography.hazmat.primitives.asymmetric import ed25519

        return _pair(ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32)))
    if not algorithm.startswith("rsa-"):
        from cryptography.hazmat.primitives.asymmetric import ec

        return _pair(ec.derive_private_key(2, _curve(algorithm)))
    p, q = _KNOWN_PRIMES
    d = pow(_EXPONENT, -1, (p - 1) * (q - 1))
    from cryptography.hazmat.primitives.asymmetric import rsa

    public = rsa.RSAPublicNumbers(_EXPONENT, p * q)
    numbers = rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), public)
    return _pair(numbers.private_key(unsafe_skip_rsa_key_validation=True))


def _curve(algorithm: Algorithm) -> ec.EllipticCurve:
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.SECP256R1() if algorithm == "ecdsa-p256" else ec.SECP384R1()


def _pair(
    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey,
) -> KeyPair:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    pem = serialization
    is_rsa = isinstance(key, rsa.RSAPrivateKey)
    form = pem.PrivateFormat.TraditionalOpenSSL if is_rsa else pem.PrivateFormat.PKCS8
    return KeyPair(
        key.private_bytes(pem.Encoding.PEM, form, pem.NoEncryption()).decode(),
        key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode(),
    )
