"""A run's files, where the store keeps them on this machine. Neither direction of copying follows a link."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.results.folder import files_in
from pipeline.system.storage import replacing
from pipeline.tracking.backend import StoreError


@dataclass(frozen=True)
class LocalArtifacts:
    root: Path  # holds a folder for each run
    run_id: str

    @property
    def folder(self) -> Path:
        if not re.fullmatch("[0-9a-f]{32}", self.run_id):
            raise StoreError(f"it names a run {self.run_id!r}, which is no run id. Use another store.")
        folder = self.root / self.run_id / "artifacts"
        if folder.parent.is_symlink():
            raise StoreError(f"{folder.parent} is a symbolic link, and those are not followed. Remove it.")
        return folder

    def sizes(self) -> dict[str, int]:
        return {name: path.stat().st_size for name, path in files_in(self.folder).items()}

    def upload(self, files: Mapping[str, Path]) -> None:
        folder = self.folder
        files_in(folder)  # refuses links
        _copy(files, folder)

    def download(self, folder: Path) -> None:
        _copy(files_in(self.folder), folder)


def _copy(files: Mapping[str, Path], folder: Path) -> None:
    for parent in {(folder / name).parent for name in files}:
        parent.mkdir(parents=True, exist_ok=True)
    for name, source in files.items():
        with replacing(folder / name) as partial:
            shutil.copyfile(source, partial)
