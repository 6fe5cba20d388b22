"""Offers a lab for Puppet code that the user already has."""

from __future__ import annotations

from dnsb.core.inputs import Inputs
from dnsb.images.puppet.propose import for_module, for_repository
from dnsb.interfaces.proposal import Existing, Proposal

KINDS = (for_module.KIND, for_repository.KIND)


def propose(existing: Existing) -> Proposal | None:
    inputs = Inputs(existing.home)
    if folder := for_module.recognise(existing.folder, inputs):
        return for_module.propose(existing, folder, inputs)
    if for_repository.recognise(existing.folder, inputs):
        return for_repository.propose(existing, inputs)
    return None
