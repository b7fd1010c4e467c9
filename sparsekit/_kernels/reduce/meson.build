kernels += {
  'reduce/cells': tiled,
  'reduce/summary': [],
  'reduce/results': [],
  'reduce/totals': tiled,
  'reduce/direct': [],
  'reduce/immediate': unrolled,
  'reduce/tiles': tiled,
  'reduce/grouped': [],
}
