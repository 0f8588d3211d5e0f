"""Compiled graphs against torch: each rule alone, and programs drawn at random from them."""

import numpy as np
import pytest
import torch
from programs import BINARY, OTHERS, POSITIVE, UNARY, drawn_program
from rig import assert_learners_agree
from support import config_of

from replay_study.codegen.kernels import dense
from replay_study.codegen.program import compile_graph
from replay_study.codegen.schedule import Output
from replay_study.config.validate import replace
from replay_study.graph.gradient import gradients
from replay_study.graph.node import constant, given
from replay_study.graph.pointwise import POINTWISE
from replay_study.tracing.recorder import Recorder
from replay_study.tracing.storage import Storage


def compiled(function, arrays, seed=0):
    """The results of the function and the gradient of a mix of each, from us and from torch."""
    rng, storage = np.random.default_rng(seed), Storage([])
    tensors = [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in arrays]
    nodes = [given(f"x{i}", tensor.shape, True) for i, tensor in enumerate(tensors)]
    memory, inputs = {}, {}

    def allocate(name, shape):
        memory[name] = np.full(int(np.prod(shape)) + 16, np.nan, np.float32)
        layout = dense(name, 0, shape, int(rng.integers(len(shape))) if shape else None)
        strides = [4 * stride for stride in layout.strides]
        return layout, np.lib.stride_tricks.as_strided(memory[name], shape, strides)

    for tensor, node in zip(tensors, nodes, strict=True):
        storage.write(tensor, node)
        inputs[node.detail], held = allocate(node.detail, node.shape)
        held[...] = tensor.detach()
    ours, theirs = [], []
    for result in Recorder(storage).record(lambda: function(*tensors)):
        ours.append(storage.read(result))
        theirs.append(result.detach().float())
        if result.requires_grad:
            mix = torch.tensor(rng.normal(size=result.shape), dtype=torch.float32)
            found = gradients(ours[-1], constant(mix))
            expected = torch.autograd.grad(result, tensors, mix, True, allow_unused=True)
            for node, gradient in zip(nodes, expected, strict=True):
                if gradient is not None:
                    ours.append(found.get(node) or constant(np.zeros(node.shape)))
                    theirs.append(gradient)
    places = [allocate(f"y{i}", node.shape) for i, node in enumerate(ours)]
    outputs = [Output(node, layout) for node, (layout, _) in zip(ours, places, strict=True)]
    compile_graph(outputs, inputs).bind(memory)()
    return [
        (held, tensor.clone().numpy()) for (_, held), tensor in zip(places, theirs, strict=True)
    ]


def assert_close(pairs, share=2e-5):
    for place, (ours, theirs) in enumerate(pairs):
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1.0)
        np.testing.assert_allclose(ours, theirs, 0, share * largest, err_msg=f"result {place}")


def awkward(rng, shape):
    """With ties, zeros, and the corners of activations."""
    values = rng.normal(0, 2, shape)
    return np.where(rng.random(shape) < 0.3, values.round(), values)


def test_every_entry_of_the_table_is_tried():
    """The rest are no operations of torch's."""
    tried = {*UNARY, *POSITIVE, *BINARY}
    assert POINTWISE.keys() - tried == {"fma", "two_to", "exponent", "mantissa", "any_power"}


@pytest.mark.parametrize(("table", "domain"), [(UNARY, np.asarray), (POSITIVE, np.exp)])
def test_functions_of_one_tensor_are_right_in_each_element(table, domain):
    x = domain(np.append(awkward(np.random.default_rng(0), 200), [1e-6, -1e-6, 3, -3, 30, -30]))
    pairs = compiled(lambda x: [function(x) for function in table.values()], [x])
    for place, (ours, theirs) in enumerate(pairs):
        np.testing.assert_allclose(ours, theirs, 2e-5, 3e-6, err_msg=f"result {place}")


def test_functions_at_the_ends_of_their_domains():
    x = np.array([0, -1, 1e-42, 1e-30, 1e30, -1e30, 80, -80, 1e4, np.inf, -np.inf, np.nan])
    names = "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "atan", "relu", "sqrt"
    for ours, theirs in compiled(lambda x: [getattr(x.detach(), name)() for name in names], [x]):
        np.testing.assert_allclose(ours, theirs, 2e-6, 1e-37)


def test_functions_of_two_tensors():
    arrays = [awkward(np.random.default_rng(i), shape) for i, shape in enumerate([(9, 19), (19,)])]
    assert_close(compiled(lambda x, y: [function(x, y) for function in BINARY.values()], arrays))


@pytest.mark.parametrize("name", OTHERS)
def test_each_other_rule(name):
    rng = np.random.default_rng(0)
    arrays = [awkward(rng, (6, 20)), awkward(rng, (6, 20))]
    assert_close(compiled(lambda x, y: [OTHERS[name](x, y)], arrays))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_matches_torch(seed):
    program, shapes = drawn_program(seed)
    rng = np.random.default_rng(seed)
    assert_close(compiled(program, [awkward(rng, shape) for shape in shapes], seed), 2e-4)


@pytest.mark.parametrize("seed", range(6, 8))
def test_a_random_program_is_optimized_as_on_torch(seed):
    config = replace(config_of("optimizer=sgd"), "agent.network", "programs:Programmed")
    config = replace(replace(config, "agent.kwargs", {"seed": seed}), "agent.init", None)
    assert_learners_agree(config, (2,), 3)
