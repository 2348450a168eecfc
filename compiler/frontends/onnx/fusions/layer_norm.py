"""Layer norm and RMS norm, spelt out with ReduceMean."""

from tilewright.compiler.frontends.groups.layer_norm import find_layer_norm
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.fusions.fusing import fusion, report
from tilewright.compiler.frontends.onnx.lowerings.norms import normalise
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering


def _lower(node: Node) -> Held:
    centred = node.attribute("centred", True)
    report(node, "layer norm" if centred else "RMS norm")
    return normalise(node, node.attribute("axes"), centred=centred)


REWRITES = [fusion(61, ("Sqrt",), find_layer_norm)]
LOWERINGS = {"tw.LayerNorm": Lowering(_lower, ("axes", "epsilon", "centred"))}
