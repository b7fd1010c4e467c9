kernels += {
  'maps/entrywise': tiled + unrolled,
  'maps/arrays': tiled,
}
