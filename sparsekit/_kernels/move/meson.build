kernels += {
  'move/copying': unrolled,
  'move/compressing': tiled + unrolled,
}
