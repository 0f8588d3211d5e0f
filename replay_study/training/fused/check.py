"""A traced description is trusted only if the fused network gives the module's own numbers."""

from typing import Any

import numpy as np
import torch

from replay_study.jit import aligned_floats
from replay_study.networks.module import state_of
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Rows
from replay_study.training.fused.network import Network

_ROWS = 8


def agrees_with_module(blueprint: Blueprint, learns_all: bool) -> bool:
    """In outputs and gradients, on random inputs, with weights moved off any special values."""
    random, encoding = np.random.default_rng(0), blueprint.encoding
    parameters = {
        name: (array + random.normal(0, 0.05, array.shape)).astype(np.float32)
        for name, array in state_of(blueprint.module()).items()
    }
    stored = random.integers(256, size=_ROWS * encoding.size, dtype=np.uint8)
    if encoding.dtype == np.float32:
        stored = random.standard_normal(_ROWS * encoding.count, np.float32).view(np.uint8)
    rows = Rows(observations=stored, slots=np.arange(_ROWS, dtype=np.int32), size=_ROWS)
    description = blueprint.require_description("learner=fused")
    network = Network(description, encoding, learns_all)
    actions, atoms, pitch = blueprint.actions, description.head.atoms, network.head.pitch

    chosen = random.integers(actions, size=_ROWS, dtype=np.int32)
    learned: Any = ... if learns_all else (np.arange(_ROWS), chosen)
    slopes = np.zeros((_ROWS, actions, pitch), np.float32)
    slopes[learned] = random.normal(size=slopes[learned].shape)
    slopes[..., atoms:] = 0

    vector, gradient = network.pack(parameters), aligned_floats(network.length)
    outputs = np.zeros_like(slopes)
    network.evaluate(vector, rows, 0, _ROWS, outputs)
    network.head.forward_chosen(vector[network.head_at :], _ROWS, chosen, np.zeros_like(slopes))
    network.prepare(vector)
    network.backward(vector, gradient, _ROWS, chosen, slopes[learned])
    network.settle_gradient(gradient)

    module = blueprint.module(parameters).train()
    batch = encoding.read(stored, rows.slots).reshape(_ROWS, *blueprint.shape)
    expected = module(torch.from_numpy(batch)).reshape(_ROWS, actions, atoms)
    expected.backward(torch.from_numpy(slopes[..., :atoms]))
    found = network.unpack(gradient)
    pairs = [(found[name], each.grad) for name, each in module.named_parameters()]
    noise = 1e-5 * sum(np.linalg.norm(ours) for ours, _ in pairs)
    return all(
        theirs is not None
        and np.linalg.norm(ours - theirs.numpy(force=True)) <= 1e-3 * np.linalg.norm(ours) + floor
        for ours, theirs, floor in [
            (outputs[..., :atoms], expected, 1e-6),
            *((*pair, noise) for pair in pairs),
        ]
    )
