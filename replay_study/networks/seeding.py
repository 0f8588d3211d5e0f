"""Give each run its own first weights, even if a network's constructor sets a seed."""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from replay_study.usercode.generators import seeded_generators


@contextmanager
def seeded_construction(seed: int) -> Iterator[None]:
    """Inside, a seed that is given to torch, NumPy or `random` is mixed with this one."""

    def mixing(set_seed: Callable[[int], Any]) -> Callable[..., Any]:
        def set_mixed_seed(*given: object, **named: object) -> Any:
            digest = hashlib.sha256(repr((seed, given, named)).encode()).digest()
            return set_seed(int.from_bytes(digest[:4], "little"))

        return set_mixed_seed

    class DefaultGenerator:
        """What `torch.manual_seed` finds, under whatever name that was imported."""

        manual_seed = staticmethod(mixing(torch.default_generator.manual_seed))

        def __getattr__(self, name: str) -> Any:
            return getattr(torch.default_generator, name)

    with seeded_generators(seed, "network"), ExitStack() as patches:
        torch.default_generator.manual_seed(seed)
        patches.enter_context(patch.object(torch.random, "default_generator", DefaultGenerator()))
        for library in (random, np.random):
            patches.enter_context(patch.object(library, "seed", mixing(library.seed)))
        yield
