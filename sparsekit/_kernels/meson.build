cython = find_program('cython', 'cython3', native: true)
directives = [
  'language_level=3', 'boundscheck=False', 'wraparound=False', 'cdivision=True',
  'initializedcheck=False', 'auto_pickle=False', 'binding=False', 'freethreading_compatible=True',
]

# Passed as a flag, since Meson refuses an include directory inside the source tree (a .venv).
numpy_include = meson.get_external_property('numpy-include-dir', '')  # of a cross build
if numpy_include == ''
  numpy_include = run_command(
    py, '-c', 'import numpy; print(numpy.get_include())', check: true,
  ).stdout().strip()
endif

kernel_dependency = declare_dependency(
  include_directories: 'runtime',
  dependencies: cc.find_library('m', required: false),
  compile_args: [
    '-I' + numpy_include,
    '-DNPY_NO_DEPRECATED_API=NPY_1_23_API_VERSION',
    # Constants must reach the loops that they shape, and a hint alone is often ignored.
    '-DCYTHON_INLINE=inline __attribute__((always_inline, unused))',
    '-fwrapv',  # integers wrap, as NumPy's do
    '-fno-strict-aliasing',  # staging buffers hold whichever type is being worked on
    '-fno-math-errno', '-fno-trapping-math',  # lets selects and sqrt vectorise; changes no value
    '-ffp-contract=fast',
  ] + cc.get_supported_arguments(
    '-Wno-unused-function',  # fused types generate combinations that nothing calls
    '-Wno-tautological-compare',  # the test for NaN, on integers
    '-fno-tree-loop-distribute-patterns',  # would clear a tile's totals by memset
    '-fno-loop-unroll-and-jam',  # would push a tile's totals out of the registers
  ),
)

# GCC unrolls short loops before it would vectorise them, and then leaves them scalar.
tiled = cc.get_id() == 'gcc' ? ['-fdisable-tree-cunrolli'] : []
# For loops that take a cycle or two per item, so that their own branch counts.
unrolled = ['-funroll-loops']

# Each folder lists its modules, with their flags.
kernel_folders = [
  'access', 'order', 'reduce', 'move', 'maps', 'labels', 'ranking', 'sparse', 'products',
]
kernels = {}
foreach folder : kernel_folders
  subdir(folder)
endforeach

translate = [
  cython, '--depfile', '-X', ','.join(directives), '-I', meson.project_source_root(),
  '@INPUT@', '-o', '@OUTPUT@',
]

# These have no loops to vectorise, so one build serves every CPU.
foreach path : ['cpu', 'runtime/blocks', 'runtime/scratch', 'runtime/pool']
  c_file = path.underscorify() + '.c'
  source = custom_target(
    input: path + '.pyx', output: c_file, depfile: c_file + '.dep', command: translate,
  )
  py.extension_module(
    fs.name(path), source, dependencies: kernel_dependency,
    install: true, subdir: fs.parent('sparsekit/_kernels' / path),
  )
endforeach

# Each other file is translated once, and the result is compiled once per CPU build.
foreach path, flags : kernels
  c_file = path.underscorify() + '.c'
  source = custom_target(
    input: path + '.pyx', output: c_file, depfile: c_file + '.dep', command: translate,
  )
  foreach build, build_flags : cpu_builds
    folder = fs.parent(path) / build
    py.extension_module(
      fs.name(path), source, c_args: build_flags + flags, dependencies: kernel_dependency,
      build_subdir: folder, install: true, subdir: 'sparsekit/_kernels' / folder,
    )
  endforeach
endforeach
