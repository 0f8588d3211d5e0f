"""What `config/hydra_internals.py` assumes of Hydra's private parts."""

import inspect
import re

import hydra
import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf
from support import ROOT

from replay_study.command.arguments import run_command
from replay_study.config.compose import CONF, Composer
from replay_study.config.hydra_internals import get_args_parser


def test_one_module_holds_the_private_imports():
    files = (ROOT / "replay_study").rglob("*.py")
    users = [file.name for file in files if re.search(r"hydra\._", file.read_text("utf-8"))]
    assert users == ["hydra_internals.py"]


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (ConfigLoaderImpl._compose_config_from_defaults_list, "defaults repo"),
        (Hydra.__init__, "task_name config_loader"),
        (Hydra.multirun, "config_name task_function overrides with_log_configuration"),
        (Hydra.app_help, "config_name args_parser args"),
        (Hydra.shell_completion, "config_name overrides"),
    ],
)
def test_signatures_are_those_that_we_call(function, parameters):
    assert list(inspect.signature(function).parameters)[1:] == parameters.split()


def test_every_flag_is_one_that_we_handle():
    assert set(vars(get_args_parser().parse_args([]))) == {
        *("overrides", "help", "hydra_help", "cfg", "resolve", "package", "run", "multirun"),
        *("shell_completion", "config_path", "config_name", "config_dir", "info"),
        "experimental_rerun",
    }


@pytest.mark.parametrize("path", sorted(CONF.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_we_compose_the_built_in_files_as_hydras_public_api_does(path):
    overrides = [f"{path.parent.name}={path.stem}"]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        expected = OmegaConf.to_container(hydra.compose("config", overrides))
    ours = Composer().compose(overrides)
    assert {key: value for key, value in ours.items() if key != "hydra"} == expected


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("--info defaults target=soft", "target/soft"),
        ("--hydra-help", "--config-dir"),
        ("--cfg hydra", "sweeper:"),
        ("-sc install=bash", "hydra_bash_completion"),
    ],
)
def test_hydras_listings_work_and_leave_nothing_behind(arguments, text, capsys):
    run_command(arguments.split())
    assert text in capsys.readouterr().out
    assert not GlobalHydra.instance().is_initialized()
