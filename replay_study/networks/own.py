"""A user's function, with its arguments."""

import copy
from collections.abc import Mapping
from functools import partial
from types import FunctionType
from typing import Any

from replay_study.usercode.sources import import_object


def own_function(name: str, kwargs: Mapping[str, Any]) -> "partial[Any]":
    """A class is built, and an instance is copied, so that its state is the run's own."""
    own = import_object(name)
    if isinstance(own, type):
        return partial(own(**kwargs))
    return partial(own if type(own) is FunctionType else copy.deepcopy(own), **kwargs)
