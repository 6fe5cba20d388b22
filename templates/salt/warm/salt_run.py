"""salt-run, with one more line at the end of its output: what it decrypted, as JSON, for dnsb to hide."""

import json
import sys

import salt.scripts
from dnsb_call.decrypted import follow_gpg

decrypted = []
follow_gpg(decrypted.append)
sys.argv[0] = "salt-run"
try:
    salt.scripts.salt_run()
finally:
    print(json.dumps(decrypted), flush=True)
