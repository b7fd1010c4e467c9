kernels += {
  'ranking/ordinals': [],
  'ranking/selection': tiled + unrolled,
  'ranking/walk': [],
  'ranking/quantiles': [],
  'ranking/ranks': [],
  'ranking/best': [],
}
