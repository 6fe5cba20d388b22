"""`dnsb ui`: a web page that reads the events of `watch`, and those of the lab's containers and queries."""
