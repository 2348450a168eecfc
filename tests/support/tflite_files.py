"""TFLite files with several graphs and signatures, packed by LiteRT's own schema classes."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def unpacked(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


def packed(model):
    out = flatbuffers.Builder()
    out.Finish(model.Pack(out), b"TFL3")
    return bytes(out.Output())


def joined(*contents, signatures=None):
    """One file of the graphs of several. `signatures` maps a name to a graph and its inputs' names."""
    whole, *others = map(unpacked, contents)
    for other in others:
        (graph,) = other.subgraphs
        for tensor in graph.tensors:
            tensor.buffer += len(whole.buffers) if tensor.buffer else 0
        for operator in graph.operators or ():
            operator.opcodeIndex += len(whole.operatorCodes)
        whole.subgraphs.append(graph)
        whole.buffers += other.buffers
        whole.operatorCodes += other.operatorCodes or []
    whole.signatureDefs = []
    for name, (index, inputs) in (signatures or {}).items():
        graph, signature = whole.subgraphs[index], schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = name, index
        # Converters sort a signature's entries by name, whatever the graph's order.
        signature.inputs = [_entry(*pair) for pair in sorted(zip(inputs, graph.inputs, strict=True))]
        signature.outputs = [_entry(f"output_{n}", at) for n, at in enumerate(graph.outputs)]
        whole.signatureDefs.append(signature)
    return packed(whole)


def composite(model, graph, inputs, results):
    """Appends to a `ModelBuilder` a composite whose decomposition is that graph of the joined file."""
    options = {
        "name": "test.block",
        "decomposition_subgraph_index": graph,
        "composite_attributes": np.zeros(0, np.uint8),
    }
    return model.operator(
        "STABLEHLO_COMPOSITE", inputs, results, options, options_table="StableHLOCompositeOptions"
    )


def _entry(name, index):
    entry = schema.TensorMapT()
    entry.name, entry.tensorIndex = name, int(index)
    return entry
