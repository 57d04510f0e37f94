"""enginebench clean"""

import argparse
import sys

from enginebench.cli.common import print_json
from enginebench.errors import InputError, suggest
from enginebench.locations import cache_dir
from enginebench.locks import machine_lock
from enginebench.prepare.inventory import KINDS, Item, inventory
from enginebench.report.tables import Table
from enginebench.report.terminal import show_table


def main(arguments: argparse.Namespace) -> int:
    items = inventory()
    valid = [*KINDS, "all", *(item.id for item in items)]
    for name in arguments.items:
        if name not in valid:
            raise InputError(f'"{name}" is not in the caches. {suggest(name, valid)}')
    chosen = [item for item in items if {"all", item.kind, item.id} & set(arguments.items)]
    if chosen:
        with machine_lock("study", _say), machine_lock("step", _say):
            for item in chosen:
                item.remove()
    kept = [item for item in items if item not in chosen]
    if arguments.json:
        print_json({"items": list(map(_json, kept)), "removed": list(map(_json, chosen))})
    elif arguments.items:
        print(
            f"Freed {len(chosen)} items, up to {_gb(chosen):.1f} GB. Measurements were not touched."
        )
    elif items:
        rows = [[item.id, item.label, item.size_bytes / 1e6] for item in items]
        show_table(Table("", ["id", "what", "MB"], rows))
        print(f"{_gb(items):.1f} GB in {cache_dir()} and Docker. Nothing was removed.")
        print(f"To free some: enginebench clean ID|{'|'.join(KINDS)}|all")
    else:
        print(f"The caches in {cache_dir()} are empty.")
    return 0


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _gb(items: list[Item]) -> float:
    return sum(item.size_bytes for item in items) / 1e9


def _json(item: Item) -> dict[str, object]:
    return {"id": item.id, "label": item.label, "size_bytes": item.size_bytes}
