"""Know whether a study's figures are up to date, without opening the study."""

import hashlib
from pathlib import Path

from replay_study.store.manifest import MANIFEST
from replay_study.store.planned import PLAN
from replay_study.store.shards import list_shards


class Stamp:
    """A digest of the runs, the options and this package, and the files drawn from them."""

    def __init__(self, study: Path, options: object) -> None:
        self._study, self._file = study, study / "figures" / ".stamp"
        package = Path(__file__).parents[1]
        code = [*package.rglob("*.py"), *package.glob("figures/assets/*")]
        inputs = sorted([*code, *study.glob(MANIFEST), *study.glob(PLAN)])
        shards = [(path.name, path.stat().st_size) for path in list_shards(study / "runs")]
        content = repr((options, shards)).encode() + b"".join(path.read_bytes() for path in inputs)
        self._digest = hashlib.sha256(content).hexdigest()
        self._earlier = self._file.read_text("utf-8").splitlines() if self._file.is_file() else []

    def is_current(self) -> bool:
        drawn = (self._study / name for name in self._earlier[1:])
        return self._earlier[:1] == [self._digest] and all(map(Path.is_file, drawn))

    def renew(self, written: list[Path]) -> None:
        """Also removes what was drawn before and no longer applies, but none of a user's files."""
        names = [path.relative_to(self._study.absolute()).as_posix() for path in written]
        outdated = set(self._earlier[1:]) - set(names)
        for path in list(self._file.parent.rglob("*")):
            if path.relative_to(self._study).as_posix() in outdated:
                path.unlink()
        self._file.write_text("\n".join([self._digest, *names]), "utf-8")
