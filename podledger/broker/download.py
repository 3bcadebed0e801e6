"""Fetches the pinned Kafka release once, and checks every file against its pinned digest."""

import asyncio
import hashlib
import os
import tempfile
from importlib import resources
from pathlib import Path

from jgo.maven import MavenContext
from rich.console import Console
from rich.progress import Progress

from podledger.options import CACHE_DIR
from streams.errors import UserError

MIRROR = "PODLEDGER_MAVEN_REPOSITORY"


async def kafka_jars(cache: Path = CACHE_DIR) -> list[Path]:
    lines = resources.files(__package__).joinpath("jars.txt").read_text().splitlines()
    pins = dict(line.split() for line in lines if not line.startswith("#"))
    paths = {name: cache / "kafka" / "{1}-{2}.jar".format(*name.split(":")) for name in pins}
    missing = [name for name, path in paths.items() if not (path.exists() and _digest(path) == pins[name])]
    if missing:
        (cache / "kafka").mkdir(parents=True, exist_ok=True)
        with Progress(console=Console(stderr=True)) as progress:
            for name in progress.track(missing, description="Fetching Apache Kafka (45 MB, once)"):
                await asyncio.to_thread(_fetch, name, pins[name], paths[name])
    return list(paths.values())


def _fetch(name: str, digest: str, path: Path) -> None:
    group, artifact, version = name.split(":")
    mirror = os.environ.get(MIRROR)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        repositories = {"mirror": mirror.rstrip("/")} if mirror else None
        maven = MavenContext(repo_cache=Path(scratch), local_repos=[], remote_repos=repositories, timeout=120)
        try:
            fetched = maven.project(group, artifact).at_version(version).artifact().resolve()
        except (OSError, RuntimeError) as error:
            # Not the error's text: it holds the mirror's address, which may hold a password.
            raise UserError(
                f"Cannot fetch {name} from Maven ({type(error).__name__}). Set {MIRROR} to a mirror, or use --broker."
            ) from None
        if _digest(fetched) != digest:
            raise UserError(f"The download of {name} does not have its pinned SHA-256. Check the mirror or proxy.")
        fetched.replace(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
