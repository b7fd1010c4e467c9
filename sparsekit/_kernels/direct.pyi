from sparsekit._core.typing import DType
from sparsekit._kernels.index import Index
from sparsekit._kernels.partition import Partition
from sparsekit._kernels.results import Results
from sparsekit._kernels.terms import Terms

def reduce(terms: Terms, index: Index, results: Results) -> int: ...
def reduce_buckets(partition: Partition, work: DType, results: Results) -> int: ...
