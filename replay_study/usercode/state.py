"""What a user's modules hold in memory, which a run may leave for the next."""

from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.objects import is_unimportable

_CACHED = type(cache(len))


class _State(Fingerprint):
    def _of_instance(self, value: Any) -> tuple[Any, ...]:
        held = value.cache_info().currsize if isinstance(value, _CACHED) else None
        return *super()._of_instance(value), held


def state_digest(modules: Mapping[str, ModuleType], objects: dict[str, Any]) -> object:
    """It changes with any global, class attribute or cache."""

    def is_users(part: Any) -> bool:
        if isinstance(part, ModuleType):
            return False
        return part.__module__ in modules or is_unimportable(part)

    spaces = [
        {name: value for name, value in vars(module).items() if not name.startswith("__")}
        for module in modules.values()
    ]
    try:
        return _State([spaces, objects], is_users).digest
    except Exception:  # It is too deep or too odd to tell, so it equals no other.
        return object()
