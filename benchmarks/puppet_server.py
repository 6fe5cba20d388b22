"""A Puppet server's cost until it is ready: dnsb's settings against those of Debian's package.

    python benchmarks/puppet_server.py [7|8]

Both run from one image, with no network. CPU time and peak resident memory are the Java process's, read
when /status/v1/simple first says "running". The stock server runs its systemd unit's command on the
package's own configuration files, with analytics, the update check and dropsonde turned off. As in any
new container, it makes its CA first.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from dnsb.workflow import Workflow

LAB = """
name: puppet-benchmark
inet: 10.84.20.0/24
isolated: true
images:
  chosen: {ref: "puppet:%s"}
builds:
  puppet: {image: chosen, ref: std:server}
"""
STOCK = """
cd /etc/puppet/puppetserver
sed -i '/^puppetlabs/s/-disabled-service/-service/g' services.d/ca.cfg
printf 'product.check-for-updates: false\\ndropsonde.enabled: false\\n' > conf.d/offline.conf
install -d -o puppet -g puppet /run/puppetserver
. /etc/default/puppetserver
exec setpriv --reuid=puppet --regid=puppet --init-groups env HOME=/var/lib/puppetserver \\
    java $JAVA_ARGS -Djruby.lib=/usr/share/jruby/lib -Dlogappender=STDOUT -XX:+CrashOnOutOfMemoryError \\
    -jar /usr/share/puppetserver/puppetserver.jar --config conf.d --bootstrap-config services.d
"""
# TLS is not verified here: the stock server makes a CA of its own.
WAIT = """
until curl -fsk --noproxy '*' https://127.0.0.1:8140/status/v1/simple >/dev/null; do sleep 0.5; done
java=/proc/$(pgrep -x java)
awk '{print $14 + $15 + $16 + $17}' $java/stat
awk '/^VmHWM/ {print $2}' $java/status
getconf CLK_TCK
"""


def docker(*args):
    return subprocess.run(
        ["docker", *args], stdout=subprocess.PIPE, text=True, check=True, timeout=900
    ).stdout


def cost(*run_arguments):
    began = time.monotonic()
    container = docker(
        "run", "-d", "--init", "--pull=never", "--network=none", "-h", "puppet", *run_arguments
    )
    try:
        ticks, kib, ticks_a_second = map(int, docker("exec", container.strip(), "sh", "-c", WAIT).split())
        wall = time.monotonic() - began
    finally:
        docker("rm", "-fv", container.strip())
    return {"cpu_seconds": round(ticks / ticks_a_second, 1), "MiB": kib >> 10, "wall_seconds": round(wall, 1)}


def measure(version):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lab.yml")
        path.write_text(LAB % version)
        running = Workflow(path).open()
        try:
            # This builds the image, and brings its files into the page cache for both.
            running.up()
        finally:
            running.down(volumes=True)
        entry = yaml.safe_load((running.project / "docker-compose.yml").read_text())["services"]["puppet"]
        mounts = [f"--volume={running.project}/{v[2:]}" for v in entry["volumes"] if v.startswith("./")]
        tuned = cost(*mounts, entry["image"], *entry["entrypoint"])
        stock = cost(entry["image"], "sh", "-ec", STOCK)
    ratios = {key: round(tuned[key] / stock[key], 2) for key in tuned}
    return {"puppet": version, "cores": os.cpu_count(), "stock": stock, "dnsb": tuned, "ratio": ratios}


if __name__ == "__main__":
    result = measure(sys.argv[1] if sys.argv[1:] else "7")
    print(json.dumps(result, indent=2))
    sys.exit(result["ratio"]["cpu_seconds"] > 0.4 or result["ratio"]["MiB"] > 0.5)
