import sys

from dnsb.cli import main

sys.exit(main())
