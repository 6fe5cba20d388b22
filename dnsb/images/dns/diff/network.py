"""What a lab says of its subnets. The copies run no routers, so cannot show all that a change there does."""

from __future__ import annotations

from dnsb.core.difference import Contents, FileText
from dnsb.runtime.replica import Replica


def network_of(side: Replica, other: Replica) -> Contents:
    """A host that only one side has changes nothing for the others."""
    lab = side.lab
    contents: Contents = {
        f"Subnet[{name}]": {"networks": list(map(str, subnet.networks))}
        for name, subnet in lab.subnets.items()
    }
    for service in lab.services.values():
        if service.subnets and service.starts and (service.is_router or service.name in other.lab.services):
            places = {f"on {place.network}": place.addresses for place in service.subnets}
            lists = {**places, "anycast": service.anycast, "nat": service.nat}
            fields = {key: list(map(str, words)) for key, words in lists.items() if words}
            contents[f"{'Router' if service.is_router else 'Host'}[{service.name}]"] = fields
        # The user's own rules. A router's other files follow from the subnets.
        for origin in side.specs[service.name].origins if service.is_router else ():
            data = side.container_files(service.name).files[origin.path].data
            contents[f"File[{service.name}:{origin.path}]"] = {
                "content": FileText(data.decode(errors="replace"))
            }
    return contents
