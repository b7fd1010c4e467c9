kernels += {
  'sparse/lines': [],
  'sparse/union': unrolled,
}
