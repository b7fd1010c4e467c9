from sparsekit._kernels.index import Index
from sparsekit._kernels.results import Results
from sparsekit._kernels.terms import Terms

def reduce(terms: Terms, index: Index, is_sorted: bool, results: Results) -> int: ...
