# The package cache has no roles.
