from sparsekit._core.typing import Array
from sparsekit._kernels.results import Results
from sparsekit._kernels.terms import Terms

def reduce(terms: Terms, offsets: Array, results: Results) -> int: ...
