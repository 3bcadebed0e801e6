"""The tables in docs/ that come from the code. `python -m tests.docs.tables` writes them."""

import re

import click

import streams.agents.health  # noqa: F401  (Importing it declares every metric.)
from podledger.cli import main
from podledger.options.kafka import kafka_options
from podledger.options.policy import policy_options
from podledger.options.serving import serving_options
from streams.state.measurements import METRICS
from tests.support.processes import ROOT

PAGES = [ROOT / "docs/metrics.md", ROOT / "docs/commands.md"]
METRIC_GROUPS = {
    "pods": "podledger_pods_",
    "nodes": "podledger_node_",
    "pipeline": "podledger_(log|worker|watch|cluster)_",
    "decisions": "",
}
OPTION_GROUPS = {
    "Kafka options": kafka_options(),
    "Planning options": policy_options,
    "Serving options": serving_options,
}


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def metrics(group):
    def group_of(metric):
        return next(name for name, pattern in METRIC_GROUPS.items() if re.match(pattern, metric.name))

    chosen = sorted((metric for metric in METRICS.values() if group_of(metric) == group), key=lambda m: m.name)
    rows = [[code([m.name]), m.type, code(m.labels), m.help, code(m.karpenter)] for m in chosen]
    columns = 5 if any(metric.karpenter for metric in chosen) else 4
    return table(["Name", "Type", "Labels", "Meaning", "As Karpenter's"][:columns], [row[:columns] for row in rows])


def options(command):
    context = click.Context(command)
    records = [option.get_help_record(context) for option in command.params if isinstance(option, click.Option)]
    return [[code([flags]), " ".join(text.split())] for flags, text in filter(None, records)]


def leaves(command, path=()):
    if not isinstance(command, click.Group):
        yield " ".join(path), command
        return
    for name in command.list_commands(None):
        yield from leaves(command.get_command(None, name), (*path, name))


def commands():
    shared = {name: options(click.command()(add(lambda: None))) for name, add in OPTION_GROUPS.items()}
    sections = []
    for name, command in leaves(main):
        rows = options(command)
        groups = [group for group, members in shared.items() if sum(row in rows for row in members) > len(members) / 2]
        own = [row for row in rows if not any(row in shared[group] for group in groups)]
        usage = " ".join(["podledger", name, *command.collect_usage_pieces(click.Context(command))[1:]])
        also = ", ".join(f"[{group}](#{group.lower().replace(' ', '-')})" for group in groups)
        summary = " ".join(command.help.split("\n\n")[0].split())
        lead = f"`{usage}`: {summary}" + (f" Also takes: {also}." if groups else "")
        sections.append(f"## {name}\n\n{lead}\n\n{table(['Option', 'Meaning'], own)}")
    sections += [f"## {name}\n\n{table(['Option', 'Meaning'], rows)}" for name, rows in shared.items()]
    return "\n\n".join(sections)


def current(page):
    def fill(found):
        return (
            f"<!-- table: {found[1]} -->\n{commands() if found[1] == 'commands' else metrics(found[1])}\n<!-- end -->"
        )

    return re.sub(r"<!-- table: (\w+) -->.*?<!-- end -->", fill, page.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page))
