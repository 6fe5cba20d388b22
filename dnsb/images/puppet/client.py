"""A client for the catalog and facts endpoints of Puppet's HTTP API."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlencode
from uuid import uuid4

from dnsb.core.inputs import digest
from dnsb.core.model import Service
from dnsb.core.problems import LabError, error, suggest
from dnsb.core.secrets import SECRETS
from dnsb.images.puppet.code import APPLIED, DEFAULT_ENVIRONMENT, code_of
from dnsb.images.puppet.errors import explain
from dnsb.images.puppet.nodes import HOME, SERVER_PORT, certname, puppet_options
from dnsb.interfaces.agent import ManifestCode

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

Json = dict[str, Any]
CHECKSUM_TYPES = ("sha256", "md5")
STORED_FACTS = "/var/lib/puppetserver/server_data/facts"
_SECONDS = 300
# compile_log.rb writes it, since a compile that fails has no catalog to carry them.
_SECRETS_OF_FAILURE = "/dev/shm/.dnsb-secrets-"
# As an agent asks. Plain JSON cannot hold a Deferred, a Binary or a Timestamp.
_RICH = "application/vnd.puppet.rich+json, application/json"


class CatalogQuery(NamedTuple):
    """How a catalog is asked for. With `overrule`, `environment` holds whatever the classifier says."""

    environment: str = DEFAULT_ENVIRONMENT
    configured_environment: str | None = None
    overrule: bool = False
    static: bool = False
    checksum_types: Sequence[str] = CHECKSUM_TYPES
    job_id: str | None = None
    method: str = "POST"
    # The extensions of the node's certificate.
    trusted: Mapping[str, str] = {}
    # A key of Hiera's, for which the catalog is to carry lookup.rb's answer, and no resource.
    lookup: str | None = None


def catalog_form(facts: Json | None, query: CatalogQuery) -> str:
    """A catalog request's parameters, as its body or its query string."""
    form = {
        "environment": query.environment,
        "configured_environment": query.configured_environment or query.environment,
        "transaction_uuid": str(uuid4()),
    }
    if facts is not None:
        # The server unescapes the facts a second time. Without this, '+' and '%41' would silently change.
        text = json.dumps(facts, separators=(",", ":"))
        form.update(facts_format="application/json", facts=quote(text, safe=""))
    if query.static:
        form.update(static_catalog="true", checksum_type=".".join(query.checksum_types))
    if query.job_id:
        # Documented as job_id, while agents send job_uuid.
        form.update(job_id=query.job_id, job_uuid=query.job_id)
    if query.trusted:
        form["trusted_extensions"] = json.dumps(query.trusted)
    if query.lookup is not None:
        # The server would take `1` or `true` for other than text.
        form["dnsb_lookup"] = f"={query.lookup}"
    if query.overrule:
        form["overrule_classifier"] = "true"
    return urlencode(form, quote_via=quote)


class PuppetClient:
    """Calls are made in the server's container, since the host may have no route to the lab."""

    def __init__(self, running: RunningLab, service: Service) -> None:
        self.running = running
        self.service = service
        self.code = code_of(service, running.context)

    def catalog(self, node: str, facts: Json | None, query: CatalogQuery) -> Json:
        """The catalog that the node would get. Neither it nor the facts are stored."""
        self._check_environment(query.environment)
        path = f"catalog/{quote(node, safe='')}"
        method = ["--get"] if query.method == "GET" else []
        catalog: Json = json.loads(self._call(node, path, method, catalog_form(facts, query)))
        # The code_id is that of the environment asked for. As an agent does, follow the classifier.
        if catalog["code_id"] and catalog["environment"] != query.environment:
            configured = query.configured_environment or query.environment
            query = query._replace(environment=catalog["environment"], configured_environment=configured)
            catalog = json.loads(self._call(node, path, method, catalog_form(facts, query)))
        return catalog

    def put_facts(self, node: str, facts: Json, environment: str = DEFAULT_ENVIRONMENT) -> None:
        self._check_environment(environment)
        path = f"facts/{quote(node, safe='')}?{urlencode({'environment': environment})}"
        self._call(node, path, ["-X", "PUT", "-H", "Content-Type: application/json"], json.dumps(facts))

    def hold(self, manifest: ManifestCode) -> str:
        """Puts it where the compiler can read it, and returns its path. Messages then name it."""
        data = manifest.code.encode(errors="surrogateescape")
        path = f"{APPLIED}{digest(data)[:16]}.pp"
        script = 'umask 077 && cat > "$1.$$" && mv "$1.$$" "$1"'
        result = self.running.exec(self.service.name, ["sh", "-c", script, "sh", path], stdin=data)
        if result.code:
            raise error(f"cannot copy the manifest to '{self.service.name}': {result.stderr.strip()}")
        self.code = self.code._replace(applied=manifest)
        return path

    def require_static(self) -> None:
        if not puppet_options(self.service).static_catalogs:
            hint = "set 'static_catalogs: true' under its 'puppet'"
            raise error(f"the server '{self.service.name}' makes no static catalogs", self.service.pos, hint)

    def stored_facts(self, node: str) -> Json | None:
        """From the server's disk: it answers a GET of facts with 404."""
        script = 'test ! -e "$1" || cat "$1"'
        result = self.running.exec(
            self.service.name, ["sh", "-c", script, "sh", f"{STORED_FACTS}/{node}.json"]
        )
        if result.code:
            raise error(f"cannot read the facts on '{self.service.name}': {result.stderr.strip()}")
        return json.loads(result.stdout) if result.stdout else None

    def failure(self, node: str, message: str) -> LabError:
        """An error that the server gave about `node`, in plain words."""
        noted = self.running.exec(self.service.name, ["cat", f"{_SECRETS_OF_FAILURE}{node}"])
        SECRETS.add(json.loads(noted.stdout or "[]"))
        if "via exec" in message or "external node results" in message:
            # Puppet does not pass on what the classifier said.
            result = self.running.exec(self.service.name, [f"{HOME}/classify", node], timeout=30)
            if result.code:
                said = f": {result.stderr.strip()}" if result.stderr.strip() else ""
                return error(f"the classifier exited with status {result.code} for '{node}'{said}")
        return LabError([explain(message, self.code)])

    def check_own_environment(self, name: str) -> None:
        """For where no server runs to be asked."""
        # The user may have mounted more than `code` names. Then Puppet itself refuses one that it lacks.
        if name not in self.code.environments and not (self.service.volumes or self.service.mounts):
            message = f"'{self.service.name}' has no environment '{name}'"
            raise error(message, hint=suggest(name, self.code.environments))

    def _check_environment(self, name: str) -> None:
        """Asked for an environment that it lacks, the server silently compiles `production`."""
        if name not in self.code.environments:
            # The user may have mounted more than `code` names.
            known = json.loads(self._call("", "environments", ["--get"], ""))["environments"]
            if name not in known:
                raise error(f"the server has no environment '{name}'", hint=suggest(name, known))

    def _call(self, node: str, path: str, arguments: Sequence[str], data: str) -> str:
        accepted = _RICH if path.startswith("catalog/") else "application/json"
        command = [
            *("curl", "--silent", "--show-error", "--noproxy", "*", "--max-time", str(_SECONDS)),
            *("--cacert", f"{HOME}/ssl/ca.pem", "--connect-to", "::127.0.0.1:"),
            *("--cert", f"{HOME}/admin/cert.pem", "--key", f"{HOME}/admin/key.pem"),
            *("-H", f"Accept: {accepted}", "--write-out", "\n%{http_code}", "--data-binary", "@-"),
            *arguments,
            f"https://{certname(self.service)}:{SERVER_PORT}/puppet/v3/{path}",
        ]
        result = self.running.exec(self.service.name, command, stdin=data.encode())
        body, _, status = result.stdout.rpartition("\n")
        if status in ("414", "431"):
            raise error("these facts do not fit into a GET request", hint="use POST")
        if result.code:
            message = f"no answer from the Puppet server '{self.service.name}': {result.stderr.strip()}"
            raise error(message, hint="'dnsb logs' shows what it said last")
        if status != "200":
            raise self.failure(node, _message(body) or f"the server answered with status {status}")
        return body


def _message(body: str) -> str:
    """Puppet's errors are JSON; those of the web server around it are text."""
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return body.strip()
