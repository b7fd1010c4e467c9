with_string_dtype = ['-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION']
kernels += {
  'labels/counting': unrolled,
  'labels/hashing': with_string_dtype,
  'labels/alphabet': with_string_dtype,
  'labels/bins': [],
  'labels/expanding': [],
}
