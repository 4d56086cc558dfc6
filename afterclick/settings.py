"""Where things are kept. A laptop and a cluster differ only in these settings."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Settings:
    # URLs can hold passwords, so they stay out of the repr.
    home: Path
    database_url: str = field(repr=False)
    storage_url: str = field(repr=False)
    redis_url: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)
    ray_address: str | None = None

    @classmethod
    def from_environment(cls, home: Path | str | None = None) -> Self:
        def read(name: str) -> str | None:
            return os.environ.get(name) or None

        folder = Path(home or read("AFTERCLICK_HOME") or ".afterclick").expanduser().resolve()
        return cls(
            home=folder,
            database_url=read("AFTERCLICK_DATABASE_URL") or f"sqlite:///{folder / 'afterclick.db'}",
            storage_url=read("AFTERCLICK_STORAGE_URL") or str(folder / "storage"),
            redis_url=read("AFTERCLICK_REDIS_URL"),
            token=read("AFTERCLICK_TOKEN"),
            admin_token=read("AFTERCLICK_ADMIN_TOKEN"),
            ray_address=read("RAY_ADDRESS"),
        )

    @property
    def folder_without_database(self) -> Path | None:
        """Where opening the database would create an empty one, if it would."""
        sqlite_file = self.database_url.removeprefix("sqlite:///")
        is_missing = sqlite_file != self.database_url and not Path(sqlite_file).exists()
        return Path(sqlite_file).parent if is_missing else None

    def environment(self) -> dict[str, str]:
        """The variables from which another process gets these same settings."""
        return {
            "AFTERCLICK_HOME": str(self.home),
            "AFTERCLICK_DATABASE_URL": self.database_url,
            "AFTERCLICK_STORAGE_URL": self.storage_url,
            "AFTERCLICK_REDIS_URL": self.redis_url or "",
            "AFTERCLICK_TOKEN": self.token or "",
            "AFTERCLICK_ADMIN_TOKEN": self.admin_token or "",
            "RAY_ADDRESS": self.ray_address or "",
        }
