kernels += {
  'runtime/pool': [],
  'runtime/scratch': [],
}
