kernels += {
  'sparse/union': unrolled,
}
