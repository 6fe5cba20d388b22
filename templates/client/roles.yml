# A client has no roles.
