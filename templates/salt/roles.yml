# What a role does depends on the whole lab, so it is in dnsb/images/salt.py.
master: {}
minion: {}
masterless: {}
