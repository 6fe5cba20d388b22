"""A server's config: the lab's part, the user's own, and how the two are merged."""
