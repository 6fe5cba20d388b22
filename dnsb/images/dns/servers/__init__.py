"""One module for each DNS server. Its syntax is in `templates/NAME/`."""
