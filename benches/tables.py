"""Markdown tables, printed as their rows are measured."""

from collections.abc import Iterable


def row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")
