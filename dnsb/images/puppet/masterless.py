"""Asks a masterless node what one would ask a server."""

from __future__ import annotations

from dnsb.core.problems import error
from dnsb.images.puppet import report as reports
from dnsb.images.puppet import warm
from dnsb.images.puppet.client import CatalogQuery, Json, PuppetClient


class LocalClient(PuppetClient):
    def catalog(self, node: str, facts: Json | None, query: CatalogQuery) -> Json:
        if query.job_id or query.method != "POST":
            raise error(f"'{self.service.name}' is masterless, so it makes no request to vary")
        self.check_own_environment(query.environment)
        question = {"facts": facts and facts["values"], "overrule": query.overrule, "lookup": query.lookup}
        options = [f"--environment={query.environment}"] * query.overrule
        report = warm.run_puppet(self.running, self.service, "publish", *options, question=question)
        if "catalog" not in report:
            raise self.failure(node, reports.stopper(report))
        return {**report["catalog"], "dnsb_log": [*report["logs"], *report["compile_log"]]}

    def put_facts(self, node: str, facts: Json, environment: str = "") -> None:
        hint = "give it 'puppet.facts' in the lab, or give 'catalog' the option --facts"
        raise error(f"'{self.service.name}' is masterless, so no server stores its facts", hint=hint)

    def require_static(self) -> None:
        raise error(f"'{self.service.name}' is masterless, and only a server makes static catalogs")
