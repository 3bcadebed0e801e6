"""Puts the data, the styles and the live page's chart modules into one file."""

import base64
import hashlib
import re
from collections.abc import Iterable
from importlib.resources import files

import jinja2

from podledger.report.digest import Digest

_STATIC = files("podledger") / "web" / "static"  # By path: importing podledger.web would load aiohttp.
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)


def render(digests: Iterable[Digest], notes: Iterable[str] = ()) -> str:
    """`notes` are shown above the report, such as that retention cut the period short."""
    script = _bundle("report.js", set())
    template = jinja2.Environment(autoescape=True, loader=jinja2.PackageLoader("podledger", "report")).get_template(
        "report.html"
    )
    return template.render(
        data={"notes": list(notes), "clusters": [d.summary() for d in sorted(digests, key=lambda d: d.cluster)]},
        style=(_STATIC / "style.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _bundle(name: str, included: set[str]) -> str:
    """A module after those that it imports. They then share one scope, so their top-level names must differ."""
    if name in included:
        return ""
    included.add(name)
    source = (_STATIC / name).read_text("utf-8")
    return "".join(_bundle(other, included) for other in _IMPORT.findall(source)) + _IMPORT.sub("", source)
