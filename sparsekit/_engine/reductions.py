"""The reductions, each declared once."""

from dataclasses import dataclass

from sparsekit._core import dtypes
from sparsekit._core.typing import DType


@dataclass(frozen=True)
class Reduction:
    name: str

    def result_dtype(
        self, source: DType, requested: DType | None = None, name: str = "data"
    ) -> DType:
        return dtypes.result_dtype(self.name, source, requested, name)

    def work_dtype(self, source: DType, result: DType) -> DType:
        return dtypes.work_dtype(self.name, source, result)


SUM, PROD, MEAN, SQRT_N, MIN, MAX = map(Reduction, ["sum", "prod", "mean", "sqrt_n", "min", "max"])
BY_NAME = {reduction.name: reduction for reduction in (SUM, PROD, MEAN, SQRT_N, MIN, MAX)}
