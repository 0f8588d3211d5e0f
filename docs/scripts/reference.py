"""`python -m docs.scripts.reference` writes the table of keys, from the schema and `conf/`."""

from typing import Literal, get_args, get_origin

from docs.scripts.blocks import DOCS, fill
from replay_study.config.command import CommandConfig
from replay_study.config.compose import Composer
from replay_study.config.conditions import CONDITIONS
from replay_study.config.keys import get, schema_fields, spell
from replay_study.config.schema import RunConfig

PAGE = DOCS / "configuration.md"


def table_of_keys() -> str:
    composer = Composer()
    lines = ["| key | default | meaning | only |", "| --- | --- | --- | --- |"]
    for key, field in (*schema_fields(RunConfig), *schema_fields(CommandConfig)):
        group = key.partition(".")[0]
        choices = [[f"{group}={choice}"] for choice in composer.choices(group)]
        values = (get(composer.compose(overrides), key) for overrides in [[], *choices])
        default = next((value for value in values if value is not None), None)
        meaning = str(field.description)
        if get_origin(field.annotation) is Literal:
            meaning += ": " + ", ".join(f"`{name}`" for name in get_args(field.annotation))
        only = CONDITIONS[key].phrase if key in CONDITIONS else ""
        lines.append(f"| `{key.removesuffix('.name')}` | `{spell(default)}` | {meaning} | {only} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    fill(PAGE, {"keys": table_of_keys()})
