"""Output for people. Names and messages come from the cluster, so they are printed as text and never obeyed."""

import re
import time

import msgspec
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from streams.money import hourly as hourly

# Control characters, line separators, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """One line in which each control character is spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def json(value: object, indent: int = -1) -> str:
    """JSON must escape only the first 32 control characters. This escapes the others too."""
    escaped = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(value).decode())
    return msgspec.json.format(escaped, indent=indent)


def text(value: object, style: str = "") -> Text:
    """Safe anywhere in rich, which reads no markup or emoji code in a `Text`."""
    return Text(printable(value), style)


def console(stderr: bool = False) -> Console:
    """Reads no markup either. Strings from the cluster still need `text` or `printable`."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def bar(width: int) -> str:
    return ("#" if console().options.ascii_only else "█") * width


def table(*headings: str, right: tuple[str, ...] = ()) -> Table:
    """Plain columns that wrap a long name and never cut it short."""
    columns = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headings))
    for heading in headings:
        columns.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return columns


def print_table(columns: Table, indent: int = 0) -> None:
    """Without the spaces that rich leaves at the ends of lines, which get into whatever is pasted."""
    out = console()
    for segments in out.render_lines(Padding.indent(columns, indent), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def duration(seconds: float) -> str:
    if round(seconds, 2) < 10:
        return f"{round(seconds, 2):g}s"
    if round(seconds, 1) < 60:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def ahead(cluster: str, lead: float) -> str:
    now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    return (
        f"The log of {cluster} is {duration(lead)} ahead of this machine's clock, which says {now}. "
        "If that is right, `podledger rebuild --rewind` mends the log."
    )
