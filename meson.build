project(
  'sparsekit', 'c',
  version: run_command(
    find_program('python3', native: true), '-c',
    'import runpy; print(runpy.run_path("sparsekit/_core/version.py")["__version__"])',
    check: true,
  ).stdout().strip(),
  license: 'BSD-3-Clause',
  meson_version: '>= 1.10',
  default_options: ['buildtype=release', 'c_std=gnu11', 'strip=true'],
)

# All that the build needs to know of compilers, systems and CPUs.
cc = meson.get_compiler('c')
if cc.get_argument_syntax() != 'gcc'
  error(
    'sparsekit needs GCC or Clang, and the C compiler is @0@.'.format(cc.get_id()),
    'On Windows, put MinGW-w64 on the PATH and set CC=gcc.',
  )
endif
assert(host_machine.endian() == 'little', 'sparsekit needs a little-endian machine')

cpu_builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  cpu_builds += {'avx2': ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mbmi2', '-mlzcnt']}
else
  add_project_arguments('-fsigned-char', language: 'c')  # as on x86-64
endif

if host_machine.system() == 'windows' and cc.get_id() == 'gcc'
  # GCC spills AVX registers as if the stack were aligned for them, which on Windows it is not.
  add_project_arguments('-Wa,-muse-unaligned-vector-move', language: 'c')
  add_project_link_arguments('-static', language: 'c')  # needs no DLL of MinGW's own
endif

# Meson strips only as it installs, a step that wheels skip.
if get_option('strip')
  add_project_link_arguments(cc.get_supported_link_arguments('-s'), language: 'c')
endif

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
