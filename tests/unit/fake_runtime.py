"""A `Runtime` whose containers are values in memory, so that a whole workflow runs in milliseconds."""

import time
from itertools import count

from dnsb.runtime.base import Capacity, ContainerDetails, EngineState, Instance, Result


class FakeRuntime:
    def __init__(self):
        self.containers = {}
        self.beside = {}
        self.networks = {}
        self.volumes = []
        # All that was done, in order: ("start", "web"), ("exec", "web", [...]) and so on.
        self.calls = []
        # Set by tests. By service: the exit status at its start, and a function from argv to `Result`.
        self.crashes = {}
        self.programs = {}
        self.obstacle = None
        self.machine = Capacity(cores=2, memory=8192)
        # How far its clock is ahead of the machine's.
        self.ahead = 0
        self.during_start = lambda: None
        self.aside = None
        self._wanted = None
        self._starts = {}
        self._numbers = count(1)

    def connect(self, name, project, reporter, lab=None):
        return self

    def did(self, verb):
        return [call[1] for call in self.calls if call[0] == verb]

    def change(self, service, **fields):
        """An accident, behind dnsb's back."""
        (one,) = self.instances(service)
        self.containers[one.id] = one._replace(**fields)

    def instances(self, service=None):
        return [one for one in self.containers.values() if service in (None, one.service)]

    def survey(self, wanted=None):
        return EngineState(
            self.instances(), dict(self.networks), list(self.volumes), aside=list(self.aside or ())
        )

    def inspect(self, instance):
        started, since = self._starts.get(instance.id, ("", 0))
        return ContainerDetails(started, instance.health is not None, since=since)

    def clock(self):
        return time.time() + self.ahead

    def capacity(self):
        return self.machine

    def logs(self, instance, tail, *, follow, timed):
        yield f"{'0 ' if timed else ''}the log of {instance.service}\n".encode()

    def prepare(self, blueprint, actions):
        if self.obstacle:
            raise self.obstacle

    def build(self, wanted, again=()):
        self.calls += [("build", tag) for tag in again]
        self._wanted = wanted

    def deliver(self, blueprint, starting):
        pass

    def apply(self, actions):
        for action in actions:
            self.calls.append((action.verb, action.subject))
            if action.verb == "remove network":
                assert not any(action.subject in one.networks for one in self.instances())
                del self.networks[action.subject]
            elif action.instance in self.beside.values():
                del self.beside[action.instance.id.removeprefix("beside-")]
            elif action.verb == "remove":
                del self.containers[action.instance.id]
            elif action.verb == "stop":
                self.change(action.subject, state="exited", health=None, exit_code=137)
            elif action.verb == "resume":
                self.change(action.subject, state="running")
            else:
                self._run(action.instance)

    def start(self, services, *, whole, meanwhile):
        self.networks = {**self._wanted.networks, **self.networks}
        self.volumes = sorted({*self.volumes, *self._wanted.volumes})
        for name in services:
            self.calls.append(("start", name))
            spec, one = self._wanted.containers[name], next(iter(self.instances(name)), None)
            # As Compose does: a container whose labels differ is replaced, and one that runs is left alone.
            if one and (one.config_hash, one.data_hash) != (spec.config_hash, spec.data_hash):
                del self.containers[one.id]
                one = None
            if one is None:
                key, made = f"id{next(self._numbers)}", int(self.clock())
                one = Instance(
                    key, spec.name, name, "created", None, None, made, spec.config_hash, spec.data_hash
                )
                one = one._replace(address=spec.address, addresses=[spec.address], networks=spec.networks)
                one = one._replace(helps=spec.helps)
            if not one.running:
                self._run(one)
            self.during_start()
        meanwhile()

    def _run(self, one):
        self._starts[one.id] = str(next(self._numbers)), self.clock()
        if one.service in self.crashes:
            now = {"state": "exited", "health": None, "exit_code": self.crashes[one.service]}
        else:
            health = "healthy" if self._wanted.containers[one.service].has_healthcheck else None
            now = {"state": "running", "health": health, "exit_code": None}
        self.containers[one.id] = one._replace(**now)

    def set_aside(self, instances):
        self.calls += [("set aside", one.service) for one in instances]
        self.aside = {one.id: self.containers.pop(one.id) for one in instances}
        self._staying = set(self.containers), self.volumes

    def put_back(self):
        if self.aside is None:
            return []
        (staying, self.volumes), aside, self.aside = self._staying, self.aside, None
        self.containers = {key: one for key, one in self.containers.items() if key in staying} | aside
        return list(aside)

    def down(self, volumes, *, orderly=True):
        self.calls.append(("down", volumes))
        removed, self.containers, self.networks = len(self.containers), {}, {}
        self.volumes = [] if volumes else self.volumes
        return removed

    def exec(self, instance, argv, *, stdin=None, timeout=None):
        self.calls.append(("exec", instance.name, list(argv)))
        return self.programs.get(instance.service, lambda argv: Result(0, "", ""))(argv)

    def succeed(self, commands, timeout):
        return {name: self.exec(*command).code == 0 for name, command in commands.items()}

    def helpers(self, purpose):
        return dict(self.beside)

    def start_helper(self, helper):
        beside = helper.beside
        if helper.purpose != "link":
            self.calls.append((helper.purpose, helper.image))
            return Instance("tool", "tool", "tool", "running")
        self.calls.append(("link helper", beside.service))
        self.beside[beside.id] = Instance(f"beside-{beside.id}", "tool", beside.service, "running")
        return self.beside[beside.id]

    def remove_helper(self, helper):
        pass

    def remove_abandoned_helpers(self):
        pass
