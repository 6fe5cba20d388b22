"""Makes key pairs, on all cores when there are many."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

Algorithm = Literal["rsa-2048", "ecdsa-p256", "ecdsa-p384", "ed25519"]


class KeyPair(NamedTuple):
    """PEM text. `private` is PKCS#1 for RSA, else PKCS#8; `public` is SubjectPublicKeyInfo."""

    private: str
    public: str


def make_key(algorithm: Algorithm) -> KeyPair:
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
    form = pem.PrivateFormat.PKCS8
    if algorithm == "rsa-2048":
        key, form = rsa.generate_private_key(65537, 2048), pem.PrivateFormat.TraditionalOpenSSL
    elif algorithm == "ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
    else:
        key = ec.generate_private_key(ec.SECP256R1() if algorithm == "ecdsa-p256" else ec.SECP384R1())
    return KeyPair(
        key.private_bytes(pem.Encoding.PEM, form, pem.NoEncryption()).decode(),
        key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode(),
    )


def make_keys(algorithms: Sequence[Algorithm]) -> Iterator[KeyPair]:
    """One pair for each algorithm, in order."""
    from concurrent.futures import ThreadPoolExecutor

    # Threads suffice: OpenSSL searches for primes with the interpreter's lock released.
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        yield from pool.map(make_key, algorithms)
    finally:
        pool.shutdown(cancel_futures=True)
