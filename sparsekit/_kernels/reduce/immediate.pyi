from sparsekit._kernels.access.index import Index
from sparsekit._kernels.access.terms import Terms
from sparsekit._kernels.reduce.results import Results

def reduce(terms: Terms, index: Index, is_sorted: bool, results: Results) -> int: ...
