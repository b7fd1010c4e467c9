kernels += {
  'sparse/lines': [],
  'sparse/lookups': unrolled,
  'sparse/repeats': [],
  'sparse/reshaping': [],
  'sparse/transposing': [],
  'sparse/ufuncs': ['-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION'],  # to report floating-point faults
  'sparse/union': unrolled,
}
