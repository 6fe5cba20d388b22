# What a role does depends on the whole lab, so it is in dnsb/images/salt/software.py.
master: {}
minion: {}
masterless: {}
