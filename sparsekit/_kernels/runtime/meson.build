kernels += {
  'runtime/blocks': [],
  'runtime/scratch': [],
  'runtime/pool': [],
}
