"""Merges kubeconfig files as kubectl does.

The Kubernetes client's own merge refuses an empty file, obeys the last current context instead of the first, and
looks for a user's certificate beside the cluster's file.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from streams.errors import UserError

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Kubeconfig:
    """Of several files, the first that sets a value or names an entry wins."""

    def __init__(self, paths: list[Path]) -> None:
        self.files = {path: document for path in paths if (document := _load(path))}
        self.current_context: str | None = None
        self._entries: dict[str, dict[str, tuple[Path, dict[str, Any]]]] = {name: {} for name in _SECTIONS.values()}
        for path, document in self.files.items():
            self.current_context = self.current_context or document.get("current-context")
            for section, kind in _SECTIONS.items():
                for entry in document.get(section) or ():
                    self._entries[kind].setdefault(entry.get("name") or "", (path, entry))

    def names(self, kind: str) -> list[str]:
        return list(self._entries[kind])

    def file_of(self, kind: str, name: str) -> Path:
        return self._entries[kind][name][0]

    def entry(self, kind: str, name: str | None) -> dict[str, Any]:
        """A cluster, context or user, with its files' full paths. Empty if there is none of that name."""
        if name not in self._entries[kind]:
            return {}
        path, entry = self._entries[kind][name]
        fields = {key: value for key, value in (entry[kind] or {}).items() if value not in (None, "")}
        return fields | {key: str(path.absolute().parent / fields[key]) for key in _FILE_FIELDS if key in fields}

    def save(self, path: Path) -> None:
        """With what has changed inside an entry's nested fields."""
        path.write_text(yaml.safe_dump(self.files[path]), encoding="utf-8")


def listed(paths: str) -> list[Path]:
    """Those of a KUBECONFIG list that exist."""
    named = (Path(path).expanduser() for path in paths.split(os.pathsep) if path and path != os.devnull)
    return [path for path in dict.fromkeys(named) if path.exists()]


def _load(path: Path) -> Any:
    """kubectl reads only a file's first document. libyaml, unlike Python's parser, takes the tabs of indented JSON."""
    try:
        return next(yaml.load_all(_read(path), yaml.CSafeLoader), None)
    except yaml.YAMLError:  # The error itself may quote a line with a token.
        raise UserError(f"Cannot use the kubeconfig {path}: it is neither YAML nor JSON.") from None


def _read(path: Path) -> bytes:
    return _read_once(path) if path.is_fifo() else path.read_bytes()


@cache
def _read_once(pipe: Path) -> bytes:
    return pipe.read_bytes()
