"""Write a run's config as the shortest overrides that give it."""

from replay_study.config.compose import Composer
from replay_study.config.conditions import CONDITIONS
from replay_study.config.keys import get, leaves, schema_fields
from replay_study.config.mappings import written
from replay_study.config.schema import RunConfig
from replay_study.config.validate import read_setting

_GROUPS = "env", "agent", "replay", "optimizer", "target"


def overrides_for(config: RunConfig, composer: Composer) -> list[str]:
    tree = config.model_dump(mode="json")
    names = {group: tree[group]["name"] for group in _GROUPS}
    usual = composer.compose([])
    choices = [
        f"{group}={name}"
        for group, name in names.items()
        if name in composer.choices(group) and name != usual[group]["name"]
    ]
    defaults = composer.compose(choices)
    settled = {"learner": "fused", "agent.init": None if config.agent.network else "xavier"}
    changed = {}
    for key, field in schema_fields(RunConfig):
        default = settled.get(key) or get(defaults, key)
        default = field.default if default is None and not field.is_required() else default
        condition = CONDITIONS.get(key)
        applies = condition is None or condition.holds(get(tree, condition.on))
        if applies and get(tree, key) != read_setting(key, default):
            changed[key] = get(tree, key)
    return [*choices, *(f"{key}={written(key, value)}" for key, value in leaves(changed))]
