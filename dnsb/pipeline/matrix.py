"""`matrix`: the lab's variants, one of which each build makes. Its values become the lab's `vars`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import Any, NamedTuple

from dnsb.checks.kinds import COMMON_KEYS
from dnsb.core import limits
from dnsb.core.model import ONLY_VARIANT, Variant
from dnsb.core.problems import Problems, error, position, suggest
from dnsb.core.schema import conform
from dnsb.core.values import Map, Seq, Text, listed
from dnsb.pipeline.job import Job
from dnsb.pipeline.key_readers import texts_of
from dnsb.pipeline.lab_schema import LAB_KEYS

_WHOLE_VARIABLE = re.compile(r"\$[{<]vars\.([^.:${}<>]+)[}>]")


class _Row(NamedTuple):
    name: str
    values: Map


def choose(job: Job, doc: Map) -> Map:
    """The lab with the values of the chosen variant in place of its matrix, if it has one."""
    if "matrix" not in doc:
        return doc
    key, doc = doc.key("matrix"), doc.copy()
    matrix = doc.pop("matrix")
    if job.variant.names:
        raise error("the lab has a 'matrix' already, and so has a file that it includes", key)
    problems = Problems()
    conform(matrix, LAB_KEYS["matrix"], "matrix", problems, key)
    conform(doc.get("vars"), LAB_KEYS["vars"], "vars", problems, doc.key("vars"))
    problems.check()
    if not matrix:
        raise error("'matrix' is empty, so the lab has no variant", key)
    rows = _rows(matrix)
    names = [row.name for row in rows]
    row = rows[names.index(chosen(names, job.options.variant)[0])]
    job.variant, job.matrix_keys = Variant(row.name, names), list(row.values)
    defaults = doc.get("vars") or Map(pos=position(key))
    return doc.put("vars", Map({**defaults, **row.values}, defaults.pos))


def with_step_vars(job: Job, doc: Map) -> Map:
    """With the values of `rebuild` steps, which go before the lab's and the variant's."""
    written = doc.get("vars")
    if not (job.options.vars and isinstance(written, Map)):
        return doc
    return doc.put("vars", Map({**written, **job.options.vars}, written.pos))


def matching(names: Sequence[str], glob: str) -> list[str]:
    if not names:
        raise error(f"the lab has no 'matrix', so it has no variant '{glob}'", glob)
    if not (matches := [name for name in names if fnmatchcase(name, glob)]):
        raise error(f"no variant matches '{glob}'", glob, suggest(glob, names))
    return matches


def chosen(names: Sequence[str], glob: str | None) -> list[str]:
    """Those that `--variant` chooses. It may name a lab with no matrix, which has none."""
    if not glob or (not names and fnmatchcase(ONLY_VARIANT, glob)):
        return list(names)
    return matching(names, glob)


def _rows(matrix: Map | Seq) -> list[_Row]:
    entries = listed(matrix)
    for entry in entries if isinstance(matrix, Seq) else ():
        if not (entry and isinstance(entry.get("name"), str)):
            hint = "write one like {name: default, port: 80}"
            raise error("each entry of 'matrix' needs one 'name'", entry or matrix, hint)
    if sum(math.prod(len(listed(v)) or 1 for v in entry.values()) for entry in entries) > limits.VARIANTS:
        raise error(f"the matrix has more variants than the limit of {limits.VARIANTS}", matrix)
    rows: dict[str, _Row] = {}
    for entry in entries:
        for row in _multiply(entry, is_named=isinstance(matrix, Seq)):
            if not row.name:
                hint = "make 'matrix' a list, and give each entry a 'name' with an ASCII letter or digit"
                raise error("a variant gets no name from these values", entry, hint)
            if (other := rows.setdefault(Variant(row.name).suffix, row)) is not row:
                hint = "in a list of entries, each has a 'name' of your choice"
                raise error(f"two variants would both be named '{other.name}'", entry, hint)
    return list(rows.values())


def _multiply(entry: Map, *, is_named: bool) -> Iterator[_Row]:
    choices = {key: [None] if value is None and is_named else listed(value) for key, value in entry.items()}
    if key := next((key for key, values in choices.items() if not values), None):
        raise error(f"'{key}' in the matrix has no values", key, "an empty list as a value is written [[]]")
    for picks in product(*(enumerate(values, 1) for values in choices.values())):
        words = [entry["name"]] if is_named else []
        for key, (number, value) in zip(entry, picks, strict=True):
            is_word = isinstance(value, str) and re.search("[A-Za-z0-9]", value)
            if len(choices[key]) > 1 or (is_word and not is_named):
                words.append(value if is_word else f"{key}{number}")
        name = "-".join(re.sub(r"[^A-Za-z0-9_.]+", "-", word).strip("-._") for word in words)
        yield _Row(name.strip("-"), Map(zip(entry, (value for _, value in picks), strict=True)))


def with_structures(job: Job, doc: Map) -> Map:
    """Variables are text. But one that stands alone gives its list or mapping, and for null nothing."""
    if not job.variant.names:
        chosen((), job.options.variant)
        return doc
    _mention_unread(job, doc)
    structures = {key: value for key, value in doc["vars"].items() if not isinstance(value, str)}
    return _replaced(doc, structures).put("vars", doc["vars"]) if structures else doc


def _replaced(value: Any, structures: Mapping[str, Any]) -> Any:
    def stays(item: Any) -> bool:
        return not isinstance(item, Text) or _replaced(item, structures) is not None

    if isinstance(value, Map):
        items = {key: _replaced(item, structures) for key, item in value.items() if stays(item)}
        return Map(items, value.pos, value.tags)
    if isinstance(value, Seq):
        return Seq((_replaced(item, structures) for item in value if stays(item)), value.pos)
    match = _WHOLE_VARIABLE.fullmatch(value) if isinstance(value, Text) else None
    return structures.get(match[1], value) if match else value


def _mention_unread(job: Job, doc: Map) -> None:
    """Variants that differ in such a value alone would test the same thing."""
    text = "\n".join(texts_of([job.history["load"].get("include"), doc]))
    for key in job.matrix_keys:
        if key != "name" and not re.search(rf"""(vars\.|["']){re.escape(key)}(?![\w-])""", text):
            job.problems.warn(f"nothing reads '{key}' of the matrix", key, f"read it as ${{vars.{key}}}")


def with_own_checks(job: Job, doc: Map) -> Map:
    """Leaves out the checks that are for other variants."""
    if "matrix" in doc:
        raise error("a script cannot add a 'matrix'", doc.key("matrix"), "write it in the lab file")
    checks = doc.get("checks")
    if not isinstance(checks, Seq):
        return doc
    return doc.put("checks", Seq((check for check in checks if _applies(job, check)), checks.pos))


def _applies(job: Job, check: object) -> bool:
    if not isinstance(check, Map) or "variant" not in check:
        return True
    if not check["variant"]:
        raise error("'variant' is empty, so this check would never run", check.key("variant"))
    if not conform(check["variant"], COMMON_KEYS["variant"], "variant", job.problems, check.key("variant")):
        job.problems.check()
    return job.variant.name in [
        name for glob in listed(check["variant"]) for name in matching(job.variant.names, glob)
    ]
