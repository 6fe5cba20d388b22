"""Prints a test's results for a person: each variant's in one piece, and then a table of them."""

from __future__ import annotations

from argparse import Namespace

from dnsb.cli.stream import CommandTerminal
from dnsb.console.printing import table
from dnsb.core.events import (
    CheckResult,
    Event,
    Finished,
    InVariant,
    Progress,
    Ready,
    Status,
    Summary,
    VariantResult,
    Variants,
)
from dnsb.report import remarks


class ResultsTerminal(CommandTerminal):
    lists_cases = True

    def __init__(self, args: Namespace) -> None:
        super().__init__(args)
        # By variant, in order, what is yet to be printed. The first one's is printed as it comes.
        self._held: dict[str, list[Event]] = {}
        self._statuses: dict[str, str] = {}
        self._results: dict[str, VariantResult] = {}
        self._names: list[str] = []

    def __call__(self, event: Event) -> None:
        match event:
            case Variants():
                self._names, self._held = list(event.names), {name: [] for name in event.names}
                self._begin(event.names[0])
            case InVariant(event=Status() as status):
                self._set_status(event.variant, status.text)
            case InVariant():
                self._held[event.variant].append(event.event)
                self._print_held()
            case VariantResult():
                self._results[event.variant] = event
                self._set_status(event.variant, "")
                self._print_held()
            case _:
                super().__call__(event)

    def show(self, event: Event) -> None:
        if isinstance(event, Finished) and self._results and not self.json:
            results = [self._results[name] for name in self._names if name in self._results]
            self.print(f"\n{table(remarks.variant_rows(results))}\n{remarks.variants(results)}")
        elif not isinstance(event, Ready) and not (self.json and isinstance(event, CheckResult | Summary)):
            super().show(event)

    def _begin(self, variant: str) -> None:
        heading = f"== {variant}" if variant == self._names[0] else f"\n== {variant}"
        super().__call__(Progress(heading)) if self.json else self.print(heading)

    def _print_held(self) -> None:
        for variant, events in list(self._held.items()):
            while events:
                super().__call__(events.pop(0))
            if variant not in self._results:
                return
            del self._held[variant]
            if self._held:
                super().__call__(Status(""))
                self._begin(next(iter(self._held)))

    def _set_status(self, variant: str, text: str) -> None:
        self._statuses[variant] = text
        lines = [f"{name}: {said.strip()}" for name, said in self._statuses.items() if said]
        super().__call__(Status("\n".join(lines)))
