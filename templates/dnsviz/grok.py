"""`dnsviz grok`, but what is not in DNSViz's graph gets the status UNKNOWN.

DNSViz 0.11 stops with a KeyError there: at any unsigned zone, and below a name that does not exist.
"""

import sys
from collections import defaultdict

from dnsviz.analysis import status
from dnsviz.analysis.offline import OfflineDomainNameAnalysis
from dnsviz.commands import grok

set_statuses = OfflineDomainNameAnalysis._set_response_component_status


def with_default(self, statuses, *args, **options):
    set_statuses(self, defaultdict(lambda: None, statuses), *args, **options)


status.rrset_status_mapping[None] = "UNKNOWN"
OfflineDomainNameAnalysis._set_response_component_status = with_default
grok.main(["grok", *sys.argv[1:]])
