"""The interpreter of graphs against onnxruntime, its limits, and which weights train."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from random_graphs import (
    BLOCKS,
    WIDTH,
    Writer,
    episode_in_onnxruntime,
    estimator_policy,
    random_graph,
    recurrent_policy,
)

from wt_jax.policy.formats.onnx_graphs import read_graph
from wt_jax.policy.graph.build import AT_LOAD
from wt_jax.policy.graph.operators import OPERATORS
from wt_jax.policy.graph.trainable import training_summary
from wt_jax.types import UserError

ROWS = np.float32(np.random.default_rng(5).normal(size=(3, 6, WIDTH)))


def opened(writer, folder, **sizes):
    return read_graph(writer.save(folder / "policy.onnx")).open(sizes or {"": WIDTH}).network


def trained(network):
    return [tensor.name for tensor in network.graph.trained]


def test_random_graphs_act_as_in_onnxruntime(tmp_path):
    used = set()
    for seed in range(40):
        writer = random_graph(seed)
        found = opened(writer, tmp_path).run(ROWS)
        expected = episode_in_onnxruntime(tmp_path / "policy.onnx", ROWS[1])
        np.testing.assert_allclose(found[1], expected, 1e-5, 1e-5, err_msg=f"seed {seed}")
        used |= {node.op_type for node in writer.nodes}
    assert {*OPERATORS, *AT_LOAD} - used == {"Silu", "Constant"}


def test_jax_gives_the_same_actions_and_state_and_the_gradient_of_finite_differences(tmp_path):
    network = opened(random_graph(4, (*BLOCKS, BLOCKS[-1])), tmp_path)
    random = np.random.default_rng(0)
    state = np.float32(random.normal(size=(3, 6, network.graph.state_size)))
    assert state.size

    def step(arrays, inputs, xp):
        actions, after = network._replace(arrays=network.arrays | arrays).step(state, inputs, xp)
        return xp.square(actions).sum(), (actions, after)

    point = {name: network.arrays[name] for name in trained(network)}, ROWS
    gradient, found = jax.jit(jax.grad(lambda x: step(*x, jnp), has_aux=True))(point)
    for ours, expected in zip(found, step(*point, np)[1], strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    way = jax.tree.map(lambda x: random.normal(size=x.shape), point)
    ahead, behind = (
        step(*jax.tree.map(lambda x, d, h=h: x + h * d, point, way), np)[0] for h in (1e-6, -1e-6)
    )
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, way)))
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-3)


def test_shapes_fold_at_load_and_a_dense_layer_is_one_product_of_matrices(tmp_path):
    blocks = [block for block in BLOCKS if block.__name__ in ("from_shapes", "gathered")]
    network = opened(random_graph(0, blocks), tmp_path)
    ops = [node.op for node in network.graph.nodes]
    assert not {"Shape", "NonZero", "Range", "Cast", "Div"} & set(ops)
    program = jax.make_jaxpr(lambda x: network.step(x[..., :0], x, jnp))(ROWS)
    products = [step for step in program.eqns if step.primitive.name == "dot_general"]
    assert [step.outvars[0].aval.shape for step in products] == [(18, WIDTH)] * 2


def test_layers_train_with_their_biases_and_normalisers_do_not(tmp_path):
    g = Writer()
    x = g("Div", g("Sub", g.input("obs", 1, WIDTH), g.normal(WIDTH)), 1 + g.normal(WIDTH) ** 2)
    x = g("MatMul", x, g("Transpose", g.stored(g.normal(8, WIDTH), "kernel")))
    x = g(
        "LayerNormalization", g("Add", x, g.stored(g.normal(8), "bias")), g.normal(8), g.normal(8)
    )
    mean = g.dense(x, 8, WIDTH, "last")
    g.output("actions", g("Add", g("Tanh", mean), g.normal(WIDTH)), 1, WIDTH)
    g.output("unsquashed", mean, 1, WIDTH)
    network = opened(g, tmp_path)
    assert trained(network) == ["kernel", "bias", "last.w", "last.b"]
    assert "trains all 212 weights" in training_summary(network.graph)


def test_memories_estimators_and_encoders_stay_frozen(tmp_path):
    head = ["first.w", "first.b", "last.w", "last.b"]
    recurrent = opened(recurrent_policy(WIDTH), tmp_path)
    assert trained(recurrent) == head
    assert "freezes 704 that the carried state depends on" in training_summary(recurrent.graph)
    estimator = opened(estimator_policy(), tmp_path, obs=45, history=135)
    assert trained(estimator) == head
    assert estimator.graph.frozen == (("output", 136 * 8 + 9 * 3), ("encoder", 9 * 4))


def test_a_policy_whose_state_holds_its_action_has_nothing_to_train(tmp_path):
    g = Writer()
    x = g("Add", g.input("obs", 1, WIDTH), g.input("last_in", 1, WIDTH))
    action = g("Tanh", g.dense(x, WIDTH, WIDTH))
    g.output("actions", action, 1, WIDTH)
    g.output("last_out", action, 1, WIDTH)
    assert "cannot be fine-tuned" in training_summary(opened(g, tmp_path).graph)


@pytest.mark.parametrize(
    ("state", "after"), [("h0", "hn"), ("hidden", "next_hidden"), ("in_state", "out_state")]
)
def test_a_state_is_known_by_the_name_of_its_output(tmp_path, state, after):
    g = Writer()
    total = g("Add", g.input(state, 1, WIDTH), g.input("obs", 1, WIDTH))
    g.output(after, total, 1, WIDTH)
    g.output("actions", total, 1, WIDTH)
    np.testing.assert_allclose(opened(g, tmp_path).run(ROWS), ROWS.cumsum(1), atol=1e-6)


def cell_with(**settings):
    def cell(g, x):
        weights = g.normal(1, 36, WIDTH), g.normal(1, 36, WIDTH)
        return g("GRU", g("Unsqueeze", x, axes=[0]), *weights, hidden_size=WIDTH, **settings)

    return cell


@pytest.mark.parametrize(
    ("nodes", "named"),
    [
        (lambda g, x: g("Hardmax", x), r"\(Hardmax\): this operator is not supported"),
        (lambda g, x: g("Gather", x, g("Cast", x, to=7), axis=1), "must be constant"),
        (lambda g, x: g("Cast", g("NonZero", x), to=1), r"\(NonZero\).*must be constant"),
        (lambda g, x: g("Cast", x, to=10), "export in float32"),
        (cell_with(direction="reverse"), "direction=reverse is not supported"),
        (cell_with(clip=1.0), "clip=1.0 is not supported"),
        (lambda g, x: g("Add", x, np.nan), "not finite"),
        (lambda g, x: g("Div", x, 0.0), "differ from the policy's"),
        (lambda g, x: g("Add", x, g.input("time_step", 1, 1)), "reads obs, time_step"),
        (lambda g, x: g("Expand", x, [10**9, WIDTH]), "in its result, over the limit of 20,000"),
        (lambda g, x: g("Add", x, g("ConstantOfShape", [10**9, 1])), "constants once they are"),
        (lambda g, x: g("Add", x, g("Mul", np.ones((10**5, 1)), np.ones(10**5))), "constants once"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(tmp_path, nodes, named):
    g = Writer()
    g.output("actions", nodes(g, g.input("obs", 1, WIDTH)), 1, WIDTH)
    with pytest.raises(UserError, match=named):
        opened(g, tmp_path)
