"""The secret keys with which a master opens GPG pillars."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dnsb.core.files import File, Tree
from dnsb.core.problems import error
from dnsb.images.salt.settings import HOME

if TYPE_CHECKING:
    from dnsb.context import Context

_ARMOUR = b"-----BEGIN PGP PRIVATE KEY BLOCK-----"
# The first byte of a secret-key packet, in each of OpenPGP's length formats.
_BINARY = (b"\x94", b"\x95", b"\x96", b"\xc5")
SECRET_STORES = ("private-keys-v1.d/", "secring.gpg")


def key_files(written: str, context: Context) -> Tree:
    """`written` names an exported secret key, or GnuPG's own folder. The start script takes it from here."""
    inputs = context.inputs
    path = inputs.locate(written)
    hint = "name a file from 'gpg --export-secret-keys', or a folder such as the master's /etc/salt/gpgkeys"
    if inputs.kind(path) == "folder":
        tree = inputs.tree(path, written)
        if not any(name in tree for name in SECRET_STORES):
            raise error(f"the folder '{written}' holds no secret keys of GnuPG", written, hint)
        return {f"{HOME}/keys/gpg/{name}": File(f.data, 0o600) for name, f in tree.items() if name[-1] != "/"}
    data = inputs.file(path, written).data
    if _ARMOUR not in data and not data.startswith(_BINARY):
        raise error(f"'{written}' is not a secret GPG key", written, hint)
    return {f"{HOME}/keys/gpg.key": File(data, 0o600)}
