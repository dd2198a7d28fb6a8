"""A scorer as ONNX, for any number of nodes."""

import io
import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agmarl.decision.ballot import HEALTH_FEATURES
from agmarl.decision.graph import Graph, pack
from agmarl.decision.observation import Observation
from agmarl.models.tensors import as_network, as_tensors
from agmarl.policies.bundle import NETWORK, VOTE, Bundle, features_with
from agmarl.policies.learned import Network, OnnxNetwork, onnx_session

# The first axis of each field of a Graph.
_AXES = ("nodes", "candidates", "decisions", "nodes", "racks", "zones", "candidates", "decisions")
_UNSEEN_SIZES = ((1, 1), (1, 7), (5, 64), (1, 1000))  # decisions and nodes
_TOLERANCE = 1e-4
_OUTPUT, _OPSET = "outputs", 18
_OWN_PACKAGES = ("agmarl.", "torch.", "torch_geometric.")


def random_graph(
    decisions: int, slots: int, seed: int = 0, packing: bool = False, vote: bool = False
) -> Graph:
    rng, shape = np.random.default_rng(seed), (decisions, slots)
    node, placement, context, queue = (len(names) for names in features_with(packing).values())
    placement = len(HEALTH_FEATURES) if vote else placement
    present = (rng.random(shape) < 0.9) | (np.arange(slots) == 0)
    rack = rng.integers(-1, max(slots // 4, 1), shape, np.int32)
    seen = Observation(
        node=rng.random((*shape, node), np.float32),
        placement=rng.random((*shape, placement), np.float32),
        context=rng.random((decisions, context), np.float32),
        present=present,
        candidates=present & ((rng.random(shape) < 0.6) | (np.arange(slots) == 0)),
        rack=rack,
        zone=np.where(rack < 0, rack, rack % 3),
        stress=np.zeros(decisions),
        level=np.zeros(decisions, int),
        may_wait=np.ones(decisions, bool),
        queue=rng.random((decisions, queue), np.float32),
    )
    return pack(seen)[0]


class _Flat(nn.Module):
    def __init__(self, scorer: nn.Module) -> None:
        super().__init__()
        self.scorer = scorer

    def forward(self, *fields: Tensor) -> Tensor:
        return self.scorer(Graph(*fields))


def _index_add(graph: Any, target: Any, axis: Any, index: Any, rows: Any, alpha: Any) -> Any:
    """Of whole rows. The tracer's own translation adds number by number, and only once for each index."""
    column = graph.op("Unsqueeze", index, graph.op("Constant", value_t=torch.tensor([1])))
    return graph.op("ScatterND", target, column, rows, reduction_s="add")


def _traced(flat: nn.Module, example: tuple[Tensor, ...]) -> bytes:
    file, axes = io.BytesIO(), dict(zip((*Graph._fields, _OUTPUT), (*_AXES, "candidates"), strict=True))
    torch.onnx.register_custom_op_symbolic("aten::index_add", _index_add, _OPSET)
    try:
        torch.onnx.export(
            flat,
            example,
            file,  # type: ignore[arg-type]
            input_names=list(Graph._fields),
            output_names=[_OUTPUT],
            dynamic_axes={name: {0: axis} for name, axis in axes.items()},
            opset_version=_OPSET,
            dynamo=False,
        )
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::index_add", _OPSET)
    return file.getvalue()


def _exported(flat: nn.Module, example: tuple[Tensor, ...]) -> bytes:
    axes = {name: torch.export.Dim(name) for name in _AXES}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        flat,
        example,
        input_names=list(Graph._fields),
        output_names=[_OUTPUT],
        dynamic_shapes=(tuple({0: axes[name]} for name in _AXES),),
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    # The exporter notes stack traces, with the paths of this machine.
    for part in (
        model.graph,
        *model.graph.node,
        *model.graph.input,
        *model.graph.output,
        *model.graph.value_info,
        *model.graph.initializer,
    ):
        del part.metadata_props[:]
    return model.SerializeToString()


def _is_own(scorer: nn.Module) -> bool:
    return all(type(each).__module__.startswith(_OWN_PACKAGES) for each in scorer.modules())


def to_onnx(scorer: nn.Module, packing: bool = False, vote: bool = False) -> bytes:
    """Tracing saves seconds, but may fix a size in a network that was not written for it, as a user's is."""
    example = tuple(as_tensors(random_graph(3, 40, packing=packing, vote=vote)))
    with warnings.catch_warnings(action="ignore"):
        return (_traced if _is_own(scorer) else _exported)(_Flat(scorer).eval(), example)


def as_fast_network(scorer: nn.Module, packing: bool) -> Network:
    """On graphs this small, ONNX Runtime takes less time than torch."""
    if not _is_own(scorer):
        return as_network(scorer)
    session = onnx_session(to_onnx(scorer, packing))
    names = [each.name for each in session.get_inputs()]
    return lambda graph: session.run(None, {name: getattr(graph, name) for name in names})[0]


def check_parity(scorer: nn.Module, bundle: Bundle, file: str = NETWORK) -> float:
    """The largest difference at sizes that the export has not seen. Some operations export wrongly."""
    exported, original, largest = OnnxNetwork(bundle, file), as_network(scorer), 0.0
    for decisions, slots in _UNSEEN_SIZES:
        graph = random_graph(decisions, slots, seed=1, packing=bundle.manifest.packing, vote=file == VOTE)
        wanted = original(graph)
        difference = float(np.abs(exported(graph) - wanted).max())
        if not difference <= _TOLERANCE * max(np.abs(wanted).max(), 1):
            raise RuntimeError(f"the ONNX network differs from torch by {difference:.2g} at {slots} nodes")
        largest = max(largest, difference)
    return largest
