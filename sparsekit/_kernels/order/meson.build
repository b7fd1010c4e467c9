kernels += {
  'order/keys': unrolled,
  'order/partition': unrolled,
  'order/sorting': unrolled,
}
