"""The example from the first release's manual, word for word. It must go on working as it is."""

from pathlib import Path

from dnsb.images.base import Container, Software
from dnsb.model import File
from dnsb.schema import text


class Nginx(Software):
    name = "nginx"
    releases = {"1.22": "debian:12"}
    options = {"greeting": text("What the front page says.")}
    templates = Path(__file__).parent / "templates"

    def render(self, service, context, placed):
        page = service.config.get("greeting", service.name)
        return Container(
            files={"/var/www/html/index.html": File(page.encode(), effect="live")},
            folders={"/var/www/html": ""},
            compose={"command": ["nginx", "-g", "daemon off;"]},
            probe="curl -fs http://127.0.0.1/",
        )


SOFTWARE = Nginx()
