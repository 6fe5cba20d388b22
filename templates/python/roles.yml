# A Python host has no roles.
