project(
  'sparsekit', 'c',
  version: run_command(
    'sed', '-n', 's/^__version__ = "\\(.*\\)"$/\\1/p', files('sparsekit/_core/version.py'),
    check: true,
  ).stdout().strip(),
  license: 'BSD-3-Clause',
  meson_version: '>= 1.10',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)

subdir('sparsekit/_kernels')

caches = ['__pycache__']
foreach package : [
  '_accumulate', '_core', '_engine', '_functional', '_gradients', '_io', '_kernels', '_scatter',
  '_segment', '_tensor', 'dask', 'torch',
]
  caches += package / '__pycache__'
endforeach
foreach folder : kernel_folders
  caches += '_kernels' / folder / '__pycache__'
endforeach

install_subdir(
  'sparsekit',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: caches,
)
