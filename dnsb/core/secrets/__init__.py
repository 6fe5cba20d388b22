"""The one filter between what dnsb knows and what it prints. docs/guides/secrets.md lists the rules."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from dnsb.core.secrets import shapes
from dnsb.core.secrets.forms import SHORTEST, forms_of, stands_alone
from dnsb.core.secrets.lines import HIDDEN, hide_alike, hide_replaced, masked, split
from dnsb.core.secrets.names import all_values, is_ordinary, is_telling, named_values
from dnsb.core.secrets.shapes import Span

__all__ = ["CHANGED", "HIDDEN", "SECRETS", "LabSecrets", "holds_private_key", "masked"]

T = TypeVar("T")

CHANGED = "(sensitive, changed)"
# The fields of events that hold dnsb's own words, which programs compare.
_FIXED = ("kind", "run", "result", "severity", "status", "variant", "family", "fill", "tone")


class LabSecrets(NamedTuple):
    """What a build learnt. `public` are the lab's own names, which the engine shows to anyone."""

    values: Sequence[str] = ()
    redact: Sequence[str] = ()
    public: Sequence[str] = ()


class Secrets:
    """Any thread may add to it. With `shown`, it hides nothing."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.reset()

    def reset(self, *, shown: bool = False) -> None:
        self.shown = shown
        self.redact: tuple[str, ...] = ()
        self._public: set[str] = set()
        self._values: set[str] = set()
        # Most commands print no free text, so values wait here until one does.
        self._pending: list[str] = []
        # Each form of each value, by its first characters. So a search takes no longer for more secrets.
        self._forms: dict[str, set[str]] = {}

    def update(self, lab: LabSecrets) -> None:
        with self._lock:
            self.redact = tuple(dict.fromkeys((*self.redact, *lab.redact)))
            if not self._public.issuperset(lab.public):
                self._public.update(lab.public)
                self._pending, self._forms = list(self._values), {}
            self.add(lab.values)

    def add(self, values: Iterable[str]) -> None:
        with self._lock:
            new = set(values) - self._values
            self._values |= new
            self._pending += new

    def values(self) -> list[str]:
        with self._lock:
            return sorted(self._values)

    def add_marked(self, data: Any) -> None:
        """All that `data` holds, at any depth."""
        self.add(all_values(data))

    def add_named(self, data: Any) -> None:
        """What `data` holds below telling names, and in URLs."""
        self.add(named_values(data, self.redact))

    def is_secret_name(self, name: str) -> bool:
        return not self.shown and name not in self._public and is_telling(name, self.redact)

    def hide(self, value: T, name: str = "") -> T:
        """Text, plain data or an event, with `HIDDEN` in place of each secret. `name` is the value's own."""
        hidden: T = value if self.shown else self._hide(value, name)
        return hidden

    def hide_both(self, old: str, new: str) -> tuple[str, str]:
        """Two versions of a file. Lines that differ only in a secret still differ."""
        before, after = split(old, self.spans(old)), split(new, self.spans(new))
        hide_alike(before, after)
        texts, shown = {line.text for line in before}, {line.shown() for line in before}
        marked = (
            line.shown(CHANGED if line.text not in texts and line.shown() in shown else HIDDEN)
            for line in after
        )
        return "\n".join(line.shown() for line in before), "\n".join(marked)

    def spans(self, text: str) -> list[Span]:
        """Where the secrets are, in order."""
        if self.shown:
            return []
        merged: list[Span] = []
        by_shape = shapes.spans(text, self.is_secret_name, any_name=bool(self.redact))
        for start, end in sorted((*self._known(text), *by_shape)):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def _hide(self, value: Any, name: str = "") -> Any:
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            fields = value._asdict().items()
            return type(value)(
                *(x if key in _FIXED or type(x) is int else self._hide(x) for key, x in fields)
            )
        if isinstance(value, dict):
            hidden: dict[Any, Any] = {}
            for key, item in value.items():
                # One plain word is rather a field of the format.
                shown = self._text(key) if isinstance(key, str) and not re.fullmatch("[a-z_]+", key) else key
                while shown in hidden:
                    shown += "'"
                hidden[shown] = self._hide(item, str(key))
            return hidden
        if isinstance(value, list | tuple):
            return [self._hide(item) for item in value]
        if not isinstance(value, str) and type(value) is not int:
            return value
        text = str(value)
        if name and self.is_secret_name(name) and not is_ordinary(text):
            return HIDDEN
        return value if (shown := self._text(text)) == text else shown

    def _text(self, text: str) -> str:
        if not (spans := self.spans(text)):
            return text
        lines = split(text, spans)
        hide_replaced(lines)
        return "\n".join(line.shown() for line in lines)

    def _known(self, text: str) -> list[Span]:
        with self._lock:
            public = "\n".join(self._public) if self._pending else ""
            while self._pending:
                for form in forms_of(self._pending.pop()):
                    if len(form) >= SHORTEST and form not in public:
                        self._forms.setdefault(form[:SHORTEST], set()).add(form)
            starts = range(len(text) - SHORTEST + 1 if self._forms else 0)
            return [
                (start, start + len(form))
                for start in starts
                for form in self._forms.get(text[start : start + SHORTEST], ())
                if text.startswith(form, start) and stands_alone(text, start, form)
            ]


# For the whole process, as its output is: a secret of one lab is none the less so in a message about another.
SECRETS = Secrets()


def holds_private_key(data: bytes) -> bool:
    """Whether a whole file is to be withheld."""
    return not SECRETS.shown and (b"PRIVATE KEY" in data or b"PrivateKey" in data)
