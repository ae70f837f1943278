"""`policy.formats.graph`, imported only when it is needed, since ONNX is an extra."""

from types import ModuleType

from wt_jax.extras import require


def graph_module() -> ModuleType:
    return require(
        "wt_jax.policy.formats.graph", "onnx", "Reading or writing a bundle or an ONNX file"
    )
