"""The files under `key:/` that come from signing."""

from __future__ import annotations

from dnsb.context import Context
from dnsb.images.dns.server import lab_published


def dnssec(context: Context) -> dict[str, str]:
    """Signing runs the hooks, so what they write under `temp:/` is there afterwards, too."""
    return context.shared(lab_published).key_files
