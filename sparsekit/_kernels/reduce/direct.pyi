from sparsekit._core.typing import DType
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.access.terms import Terms
from sparsekit._kernels.order.partition import Partition
from sparsekit._kernels.reduce.results import Results

def reduce(terms: Terms, index: Index, results: Results) -> int: ...
def reduce_buckets(partition: Partition, work: DType, results: Results) -> int: ...
