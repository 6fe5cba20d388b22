"""From a lab's rules and zone files to its hierarchy of zones and records."""
