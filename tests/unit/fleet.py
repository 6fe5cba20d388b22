"""A lab of agents on the fake runtime, whose answers a test sets."""

from dnsb.interfaces.agent import Agent, Run
from tests.unit.fake_runtime import FakeRuntime

LAB = """
isolated: true
builds:
  salt: {{image: salt, ref: std:master}}
  web: {{image: salt, ref: std:minion, count: {count}}}
checks:
"""


class Fleet(Agent):
    """`compile` and `run` take a node's name. `compiles` has a name for each call of the first."""

    roles = ("minion",)

    def __init__(self, write_lab):
        self.runtime = FakeRuntime()
        self.compile = lambda node: ["a", "b"]
        self.run = lambda node: Run(True)
        self.compiles = []
        # Retries sleep on a clock of their own, which shows how long they would have taken.
        self.slept = 0
        self._write_lab = write_lab

    def lab(self, *checks, count=2):
        return self._write_lab(LAB.format(count=count) + "".join(f"  - {check}\n" for check in checks))

    def sleep(self, seconds):
        self.slept += seconds

    def converge(self, running, service, dry_run):
        return self.run(service.name)

    def classes(self, running, service):
        return {"base": self._compiled(running, service.name)}

    def order(self, running, service):
        return [[name] for name in self._compiled(running, service.name)]

    def _compiled(self, running, node):
        def find():
            self.compiles.append(node)
            return self.compile(node)

        return running.remembered(node, find)
