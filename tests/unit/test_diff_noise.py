"""What varies between two compiles of the same code is no change, and hides none."""

import textwrap
from base64 import b64encode
from random import Random

import pytest

from dnsb.core.difference import FileText, Hidden, Opaque, describe, difference, text_diff
from dnsb.diff.noise import Twice, without_noise


def pem(seed, size=1200):
    body = textwrap.fill(b64encode(Random(seed).randbytes(size + seed)).decode(), 64)
    return f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"


def left(old, old_again, new, new_again):
    return without_noise(Twice(old, old_again), Twice(new, new_again))


@pytest.mark.parametrize(
    "values",
    [
        ["pw=8f3a", "pw=c21d", "pw=77b0", "pw=e9e4"],
        ['pw = "a$b+c9"', 'pw = "Xq7!zz"', 'pw = "%%k3m#"', 'pw = "p0o9i8"'],
        ["at 12:00:59", "at 12:01:02", "at 12:01:00", "at 12:01:03"],
        [17, 4, 99, 23],
        [pem(seed) for seed in range(4)],
        [Hidden(text) for text in ("8f3a", "c21d", "77b0", "e9e4")],
        [Opaque("binary", 4, digest) for digest in "abcd"],
        [list(order) for order in ("abc", "bca", "cab", "cba")],
        [{f"File[/tmp/{name}]": {"mode": "0644"}} for name in ("8f3a", "c21d", "77b0", "e9e4")],
    ],
)
def test_noise_is_no_change(values):
    assert left(*values) == values[0]


@pytest.mark.parametrize(
    "values",
    [
        ["8f3a", "c21d", "fixed", "fixed"],
        ["fixed", "fixed", "8f3a", "c21d"],
        ["pw=8f3a", "pw=c21d", "key=77b0", "key=e9e4"],
        ["8f3a port=80 c21d", "11aa port=80 22bb", "77b0 port=81 e9e4", "33cc port=81 44dd"],
        ["alice-8f3a", "alice-c21d", "carol-77b0", "carol-e9e4"],
        ["8f3a", "c21d", "77b0e9e4", "11aa22bb"],
        [pem(0), pem(1), pem(2, 2400), pem(3, 2400)],
        [Opaque("large", 4, digest) for digest in "abcd"],
        [list(order) for order in ("ab", "ba", "abc", "cba")],
    ],
)
def test_a_change_beside_noise_stays(values):
    assert left(*values) == values[2]


def test_only_the_changed_lines_of_a_file_show():
    texts = [FileText(f"# made {n}\n{body}") for n, body in enumerate(["a\n", "a\n", "a\nb\n", "a\nb\n"])]
    quiet = left(*({"File[x]": {"content": text}} for text in texts))
    assert text_diff(texts[0], quiet["File[x]"]["content"]) == ["@@ -1,2 +1,3 @@", " # made 0", " a", "+b"]


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ({"a": 0}, {"a": False}, "a: 0 -> false"),
        ({"a": [1]}, {"a": [True]}, "a: [1] -> [true]"),
        ({"a": {"b": 1}}, {"a": {"b": 1.0}}, "a.b: 1 -> 1.0"),
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": None}}, "a.c: absent -> null"),
        ({"a": None}, {}, "a: null -> absent"),
        ({"a": Hidden(0)}, {"a": Hidden(False)}, "a: changed (sensitive)"),
    ],
)
def test_a_type_and_a_null_are_differences(old, new, line):
    assert difference({"x": old}, {"x": new})["changed"]
    assert list(describe({"x": old}, {"x": new})) == ["~ x", f"    {line}"]


def test_a_long_file_in_which_every_other_line_has_changed():
    old, new = ("".join(f"{word if n % 2 else 'host'}{n}\n" for n in range(60_000)) for word in ("a", "b"))
    lines = text_diff(FileText(old), FileText(new))
    assert [sum(line[0] == sign for line in lines) for sign in "-+ "] == [30_000] * 3
