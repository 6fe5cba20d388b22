"""`dnsb diff` for DNS: both sides' servers run side by side, and are asked the same questions."""
