from sparsekit._core.typing import Array
from sparsekit._kernels.access.terms import Terms
from sparsekit._kernels.reduce.results import Results

def reduce(terms: Terms, offsets: Array, results: Results) -> int: ...
