# Cython's own complex product is inlined, where C's calls a library to tell infinity from NaN.
plain_complex = ['-DCYTHON_CCOMPLEX=0']

kernels += {
  'products/factors': tiled + plain_complex,
  'products/matrices': tiled + plain_complex,
  'products/powers': unrolled,
  'products/vectors': [],
}
