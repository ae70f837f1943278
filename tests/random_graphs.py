"""Small ONNX graphs, written node by node or drawn at random."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

WIDTH = 12
# The opset from which each of these attributes is an input.
AS_INPUT = {
    **dict.fromkeys([("Squeeze", "axes"), ("Unsqueeze", "axes"), ("ReduceSum", "axes")], 13),
    **dict.fromkeys([("ReduceMean", "axes"), ("ReduceL2", "axes"), ("ReduceMax", "axes")], 18),
    ("Split", "split"): 13,
}


class Writer:
    """Calling it adds a node. An operand that is no name becomes an initialiser."""

    def __init__(self, seed=0, opset=18):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes = []
        self.tensors = []
        self.inputs = {}
        self.outputs = {}

    def __call__(self, op, *operands, results=1, **attributes):
        moved = [key for key in attributes if AS_INPUT.get((op, key), 99) <= self.opset]
        operands = [*operands, *(np.int64(attributes.pop(key)) for key in moved)]
        names = [x if isinstance(x, str) else self.stored(x) for x in operands]
        outputs = [f"v{len(self.nodes)}_{index}" for index in range(results)]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs[0] if results == 1 else outputs

    def stored(self, values, name=None):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        self.tensors.append(numpy_helper.from_array(values, name or f"t{len(self.tensors)}"))
        return self.tensors[-1].name

    def normal(self, *shape):
        return 0.3 * self.random.normal(size=shape)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def dense(self, x, inputs, outputs, name=None):
        weight = self.stored(self.normal(outputs, inputs) * 3 / inputs**0.5, name and f"{name}.w")
        return self(
            "Gemm", x, weight, self.stored(self.normal(outputs), name and f"{name}.b"), transB=1
        )

    def input(self, name, *shape):
        self.inputs[name] = shape
        return name

    def output(self, name, value, *shape):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs[name] = shape

    def save(self, path, metadata=None):
        inputs, outputs = (
            [helper.make_tensor_value_info(name, 1, shape) for name, shape in ends.items()]
            for ends in (self.inputs, self.outputs)
        )
        graph = helper.make_graph(self.nodes, "policy", inputs, outputs, self.tensors)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        helper.set_model_props(model, metadata or {})
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path)
        return path


def episode_in_onnxruntime(path, rows):
    """From a state of zeros. The inputs that are no state share each row, in their order."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    feed = {end.name: np.zeros(end.shape, np.float32) for end in session.get_inputs()}
    states = [name for name in feed if name.endswith("_in")]
    observed = [name for name in feed if name not in states]
    ends = np.cumsum([feed[name].size for name in observed])[:-1]
    actions = []
    for row in np.float32(rows):
        for name, part in zip(observed, np.split(row, ends), strict=True):
            feed[name] = part.reshape(feed[name].shape)
        action, *after = session.run(["actions", *(name[:-2] + "out" for name in states)], feed)
        feed.update(zip(states, after, strict=True))
        actions.append(action.ravel())
    return np.array(actions)


# Each block maps two values of shape [1, WIDTH] to another.


def _cube(g, x):
    return g("Reshape", x, g.pick([1, 3, 4], [-1, 3, 4], [0, 3, -1]))


def _row(g, x):
    return g("Reshape", x, [1, -1])


def _widened(g, x, size):
    return g("MatMul", _row(g, x), g.normal(size, WIDTH))


def activation(g, x, y):
    plain = ["Elu", "Relu", "Selu", "Tanh", "Sigmoid", "Softplus", "Softsign", "LeakyRelu", "Neg"]
    plain += ["HardSigmoid", "Erf", "Sin", "Cos", "Abs", "Identity"]
    plain += [
        op for op, since in (("HardSwish", 14), ("Mish", 18), ("Gelu", 20)) if g.opset >= since
    ]
    results = [g(op, g("Mul", g.pick(x, y), 3.0)) for op in plain]
    return g("MatMul", g("Concat", *results, axis=1), g.normal(len(plain) * WIDTH, WIDTH) / 10)


def activation_with_settings(g, x, y):
    x = g(g.pick("Elu", "LeakyRelu", "Selu"), x, alpha=0.4)
    x = g("Gelu", x, approximate="tanh") if g.opset >= 20 else g("PRelu", x, g.normal(WIDTH))
    return g("Mul", g("Sigmoid", x), x)


def arithmetic(g, x, y):
    positive = g("Sqrt", g("Add", g("Pow", y, 2.0), 1.0))
    scale = g(g.pick("Log", "Reciprocal"), positive)
    x = g(g.pick("Sub", "Mul", "Min", "Max"), g("Div", x, positive), scale)
    return g("Sub", g.normal(WIDTH), g("Exp", g("Clip", x, *g.pick([-0.3, 0.5], ["", 0.2]))))


def choice(g, x, y):
    mask = g(g.pick("Less", "Greater", "Equal"), g.stored(g.normal(WIDTH)), 0.0)
    return g("Add", g("Where", mask, x, y), g("Cast", g("Greater", x, 50.0), to=1))


def dense(g, x, y):
    weight = g.normal(WIDTH, WIDTH)
    match g.random.integers(4):
        case 0:
            return g("Gemm", x, weight, g.normal(WIDTH), alpha=0.5, beta=2.0, transB=g.pick(0, 1))
        case 1:
            return g("Gemm", g("Transpose", x), weight, y, transA=1)
        case 2:
            return g("Unsqueeze", g("MatMul", weight, g("Squeeze", x, axes=[0])), axes=[0])
    return g("Add", g("MatMul", x, g("Transpose", weight, perm=[1, 0])), g.normal(WIDTH))


def attention(g, x, y):
    scores = g("MatMul", _cube(g, x), g("Transpose", _cube(g, y), perm=[0, 2, 1]))
    return _row(g, g("MatMul", g("Softmax", scores, **g.pick({}, {"axis": 1})), _cube(g, y)))


def experts(g, x, y):
    each = g("MatMul", x, g.normal(3, WIDTH, WIDTH))
    gate = g("Reshape", g("Softmax", g.dense(y, WIDTH, 3), axis=-1), [3, 1, 1])
    return g("ReduceSum", g("Mul", gate, each), axes=[0], keepdims=0)


def reduction(g, x, y):
    op = g.pick("ReduceMean", "ReduceSum", "ReduceL2", "ReduceMax")
    reduced = g(op, _cube(g, x), **g.pick({}, {"axes": [1]}, {"axes": [-1]}, {"axes": [1, 2]}))
    return g("Add", y, g("Flatten", g("Expand", reduced, g("Shape", _cube(g, y)))))


def normalisation(g, x, y):
    scale, bias, mean = g.normal(3, 3)
    x = g("BatchNormalization", _cube(g, x), scale, bias, mean, np.full(3, 0.7), epsilon=0.01)
    if g.opset >= 17:
        x = g("LayerNormalization", x, g.normal(3, 4), g.normal(3, 4), axis=1, epsilon=0.1)
    return _row(g, x)


def pieces(g, x, y):
    first, second = g("Split", x, axis=1, split=[5, 7], results=2)
    backwards = g("Slice", y, [-2], [-(2**63) + 1], [-1], [-2])
    tail = g("Slice", y, [0, 9], [1, 2**63 - 1])
    return _widened(g, g("Concat", second, backwards, g.normal(1, 2), tail, first, axis=-1), 23)


def gathered(g, x, y):
    kept = g("Squeeze", g("NonZero", np.array([True, False, True, True])), axes=[0])
    parts = [
        g("Gather", _cube(g, x), kept, axis=2),
        g("Gather", _cube(g, y), np.int64(-1), axis=1),
        g("Gather", x, [[0, 3], [-2, 3]], axis=-1),
        g("Gather", y, g("Range", np.int64(1), np.int64(9), np.int64(3)), axis=1),
    ]
    return _widened(g, g("Concat", *(_row(g, part) for part in parts), axis=1), 20)


def from_shapes(g, x, y):
    width = g("Gather", g("Shape", x), np.int64(1))
    rows = g("Unsqueeze", g("Cast", g("Div", width, np.int64(5)), to=7), axes=[0])
    shape = g("Concat", rows, [-1], axis=0)
    halves = g("ConstantOfShape", rows, value=numpy_helper.from_array(np.float32([0.5])))
    return _row(g, g("Mul", g("Transpose", g("Reshape", x, shape)), halves))


def convolution(g, x, y):
    match g.random.integers(3):
        case 0:
            settings = {"pads": [2, 1], "strides": [2], "dilations": [2]}
            return _widened(
                g, g("Conv", _cube(g, x), g.normal(2, 3, 2), g.normal(2), **settings), 6
            )
        case 1:
            return _row(g, g("Conv", g("Unsqueeze", x, axes=[2]), g.normal(WIDTH, 4, 1), group=3))
    image = g("Reshape", x, [1, 1, 3, 4])
    return _widened(g, g("Conv", image, g.normal(2, 1, 2, 3), pads=[1, 0, 0, 1]), 18)


def cell(g, x, y):
    """Over three steps. Half of them carry their state to the policy's next step."""
    op, gates, names = g.pick(("LSTM", 4, "hc"), ("GRU", 3, "h"))
    names = [f"{name}{len(g.nodes)}" for name in names] if g.pick(0, 1) else []
    weights = [
        g.normal(1, gates * 5, 4),
        g.normal(1, gates * 5, 5),
        g.pick("", g.normal(1, gates * 10)),
    ]
    first = [g.input(f"{name}_in", 1, 1, 5) for name in names]
    settings = {"hidden_size": 5} | ({"linear_before_reset": g.pick(0, 1)} if op == "GRU" else {})
    steps = g("Reshape", x, [3, 1, 4])
    every, *last = g(op, steps, *weights, "", *first, results=gates - 1, **settings)
    for name, value in zip(names, last, strict=False):
        g.output(f"{name}_out", value, 1, 1, 5)
    return _widened(g, every, 15)


BLOCKS = (
    *(activation, activation_with_settings, arithmetic, choice, dense, attention, experts),
    *(reduction, normalisation, pieces, gathered, from_shapes, convolution, cell),
)


def random_graph(seed, blocks=None):
    g = Writer(seed, (11, 13, 17, 18, 20)[seed % 5])
    values = [g.input("obs", 1, WIDTH)]
    for block in blocks or [g.pick(*BLOCKS) for _ in range(4)]:
        values.append(block(g, values[-1], g.pick(*values)))
    g.output("actions", g.dense(values[-1], WIDTH, WIDTH), 1, WIDTH)
    return g


def recurrent_policy(inputs=45, gain=0.1):
    """As rsl_rl exports one: an LSTM, and then the layers."""
    g = Writer()
    steps = g("Unsqueeze", g.input("obs", 1, inputs), axes=[0])
    weights = g.normal(1, 32, inputs), g.normal(1, 32, 8), g.normal(1, 64)
    first = [g.input(name, 1, 1, 8) for name in ("h_in", "c_in")]
    _, h, c = g("LSTM", steps, *weights, "", *first, hidden_size=8, results=3)
    hidden = g("Elu", g.dense(g("Squeeze", h, axes=[0]), 8, 16, "first"))
    g.output("actions", g("Mul", g.dense(hidden, 16, 12, "last"), gain), 1, 12)
    g.output("h_out", h, 1, 1, 8)
    g.output("c_out", c, 1, 1, 8)
    return g


def estimator_policy(history=3):
    """With the frame and the history as two inputs. Its estimate is an output too."""
    g = Writer()
    frame = g.input("obs", 1, 45)
    seen = g("Elu", g.dense(g.input("history", 1, 45 * history), 45 * history, 8, "trunk"))
    velocity = g.dense(seen, 8, 3, "velocity")
    joined = g("Concat", frame, velocity, g.dense(seen, 8, 4, "latent"), axis=1)
    g.output("actions", g.dense(g("Elu", g.dense(joined, 52, 8, "first")), 8, 12, "last"), 1, 12)
    g.output("velocity", velocity, 1, 3)
    return g
