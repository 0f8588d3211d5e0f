"""Join a Ray cluster or start an instance, for the length of a sweep."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import ray

from replay_study.execution.ray.instance import start_instance
from replay_study.execution.variables import ONE_THREAD
from replay_study.messages.errors import UsageError
from replay_study.planning.plan import Plan


@contextmanager
def connected(plan: Plan, workers: int) -> Iterator[bool]:
    """Yields whether the instance is our own, which cannot grow."""
    address = plan.command.executor.address
    if ray.is_initialized():
        if address:
            raise UsageError(f"executor.address={address}: this process is already using Ray")
        yield False
        return
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        stack.callback(ray.shutdown)
        try:
            if address:
                code = {"env_vars": ONE_THREAD, "py_modules": _code_to_ship(plan)}
                ray.init(address, runtime_env=code, logging_level=logging.ERROR)
            else:
                start_instance(workers, home)
        except Exception as error:  # Ray raises plain ones too.
            setting = f"executor.address={address}" if address else "executor=ray: it did not start"
            raise UsageError(f"{setting}: {error}") from error
        yield not address


def _code_to_ship(plan: Plan) -> list[str]:
    """This package, and the files beside the user's source, which each run carries itself."""
    codes = {id(entry.cell.code): entry.cell.code for entry in plan.entries}.values()
    tops = [module for code in codes for name, module in code.modules.items() if "." not in name]
    places = {str(module.folders[0] if module.folders else module.file) for module in tops}
    return [str(Path(__file__).parents[2]), *sorted(places)]
