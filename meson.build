project(
  'sparsekit', 'c',
  version: run_command(
    find_program('python3', native: true), '-c',
    'import runpy; print(runpy.run_path("sparsekit/_core/version.py")["__version__"])',
    check: true,
  ).stdout().strip(),
  license: 'BSD-3-Clause',
  meson_version: '>= 1.10',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)

subdir('sparsekit/_kernels')
subdir('sparsekit/_engine')

# Python files, stubs and py.typed are installed. Meson has no patterns, so Python lists the rest.
list_the_rest = '''
import pathlib
for path in (root := pathlib.Path("sparsekit")).rglob("*"):
    if path.is_dir() or path.suffix not in (".py", ".pyi", ".typed", ".pyc"):
        print((path / "__pycache__" if path.is_dir() else path).relative_to(root).as_posix())
'''
the_rest = ['__pycache__'] + run_command(
  find_program('python3', native: true), '-c', list_the_rest, check: true,
).stdout().splitlines()

install_subdir(
  'sparsekit',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: the_rest,
  exclude_directories: the_rest,
)
