kernels += {
  'maps/entrywise': tiled + unrolled,
  'maps/running': unrolled,
  'maps/arrays': tiled,
}
