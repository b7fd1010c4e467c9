kernels += {
  'access/flags': tiled,
  'access/tables': [],
  'access/index': unrolled,
  'access/terms': unrolled,
  'access/claims': unrolled,
}
