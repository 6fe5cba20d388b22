"""`dnsb init --from` for Salt: a lab for a formula or a state tree that someone else laid out."""

from __future__ import annotations

from dnsb.core.problems import error
from dnsb.images.salt.propose.for_kitchen import propose_kitchen
from dnsb.images.salt.propose.formula import formula_name, propose_formula
from dnsb.images.salt.propose.kitchen import read_kitchen
from dnsb.images.salt.propose.layout import find_layout
from dnsb.images.salt.propose.tree import propose_tree
from dnsb.interfaces.proposal import Existing, Proposal


def propose(existing: Existing) -> Proposal | None:
    folder = existing.folder
    kitchen = read_kitchen(folder)
    # A formula may have a top file among its tests or examples, so its own marks count first.
    marked = (folder / "FORMULA").is_file() or folder.name.endswith("-formula")
    name = formula_name(folder)
    layout = None if marked and name else find_layout(folder)
    if kitchen:
        return propose_kitchen(existing, kitchen, layout)
    if not layout and not name:
        return None
    if existing.suite:
        message = f"there is no suite '{existing.suite}', as this folder has no kitchen.yml for Salt"
        raise error(message, hint="leave out --suite")
    return propose_tree(existing, layout) if layout else propose_formula(existing)
