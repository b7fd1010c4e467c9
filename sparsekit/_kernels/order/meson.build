kernels += {
  'order/keys': tiled + unrolled,
  'order/partition': unrolled,
  'order/sorting': unrolled,
}
