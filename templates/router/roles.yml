# A router has no roles.
