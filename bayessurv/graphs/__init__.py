"""Write an expression once in PyTensor, then run it on any data of the same structure.

Every tensor ends in the axes (row, draw), or (element, draw) for a parameter. Further axes, such
as prediction times or quadrature nodes, go in front, so they broadcast through any expression.
"""

from bayessurv.graphs.program import evaluate
from bayessurv.graphs.tracing import Bound, compile_native
from bayessurv.graphs.trees import Tensor, Values, map_numbers

__all__ = ["Bound", "Tensor", "Values", "compile_native", "evaluate", "map_numbers"]
