"""Small matrices as nested lists, so that each entry can be an array or a tensor of draws."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from bayessurv.graphs.trees import Tensor

type Matrix = list[list[Tensor]]


def identity(size: int) -> Matrix:
    return [[float(j == k) for k in range(size)] for j in range(size)]


def shear(moves: Sequence[Tensor]) -> Matrix:
    """Adds the given multiple of each later coordinate to the first."""
    return [[1.0, *moves[1:]], *identity(len(moves))[1:]]


def apply(matrix: Matrix, vector: Sequence[Tensor]) -> list[Tensor]:
    return [reduce(add, (a * b for a, b in zip(row, vector, strict=True))) for row in matrix]


def transpose(matrix: Matrix) -> Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


def transform(matrix: Matrix, covariance: Matrix) -> Matrix:
    """M C M'."""
    return [apply(matrix, apply(covariance, row)) for row in matrix]


def cholesky(covariance: Matrix) -> Matrix:
    root: Matrix = [[0.0] * len(covariance) for _ in covariance]
    for j, row in enumerate(root):
        for k in range(j + 1):
            rest = covariance[j][k] - sum(row[m] * root[k][m] for m in range(k))
            row[k] = abs(rest) ** 0.5 if j == k else rest / root[k][k]
    return root


def precision_factor(root: Matrix, information: Sequence[Tensor]) -> Matrix:
    """The Cholesky factor of I + L' diag(information) L."""
    columns = transpose(root)
    weighted = [[a * b for a, b in zip(column, information, strict=True)] for column in columns]
    products = [apply(columns, row) for row in weighted]
    return cholesky(
        [[x + float(j == k) for k, x in enumerate(row)] for j, row in enumerate(products)]
    )


def solve_lower(factor: Matrix, vector: Sequence[Tensor]) -> list[Tensor]:
    solved: list[Tensor] = []
    for j, row in enumerate(factor):
        solved.append((vector[j] - sum(row[k] * solved[k] for k in range(j))) / row[j])
    return solved


def solve_upper(factor: Matrix, vector: Sequence[Tensor]) -> list[Tensor]:
    """With the transpose of a lower triangular factor."""
    return solve_lower([row[::-1] for row in transpose(factor)[::-1]], vector[::-1])[::-1]
