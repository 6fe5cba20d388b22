"""Keys, signatures and the chain of trust."""

import warnings

# dnspython loads DSA, which dnsb never uses, and which cryptography warns of.
warnings.filterwarnings("ignore", "DSA is deprecated", module=r"dns\.")
