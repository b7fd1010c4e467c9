kernels += {
  'labels/counting': [],
  'labels/hashing': ['-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION'],  # for StringDType
  'labels/bins': [],
  'labels/expanding': [],
}
