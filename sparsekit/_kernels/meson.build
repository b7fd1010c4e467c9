cython = find_program('cython', 'cython3')
directives = [
  'language_level=3', 'boundscheck=False', 'wraparound=False', 'cdivision=True',
  'initializedcheck=False', 'auto_pickle=False', 'binding=False', 'freethreading_compatible=True',
]

# Each file is translated once, and the result is compiled once per CPU build.
sources = {}
foreach name : [
  'arrays', 'claims', 'cpu', 'direct', 'entrywise', 'flags', 'grouped', 'immediate', 'index', 'keys',
  'merge', 'move', 'partition', 'pool', 'results', 'select', 'sorting', 'tables', 'terms', 'tiles',
  'totals',
]
  sources += {
    name: custom_target(
      input: name + '.pyx',
      output: name + '.c',
      depfile: name + '.c.dep',
      command: [
        cython, '--depfile', '-X', ','.join(directives), '-I', meson.project_source_root(),
        '--module-name', 'sparsekit._kernels.' + name, '@INPUT@', '-o', '@OUTPUT@',
      ],
    ),
  }
endforeach

kernel_build_files = ['_kernels/meson.build', '_kernels/intrinsics.h']
foreach name : sources.keys() + ['__init__', 'common', 'floats', 'items', 'reducers', 'streams']
  kernel_build_files += ['_kernels' / name + '.pyx', '_kernels' / name + '.pxd']
endforeach

# Passed as a flag, since Meson refuses an include directory inside the source tree (a .venv).
numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()

assert(host_machine.endian() == 'little', 'the kernels need a little-endian machine')

cc = meson.get_compiler('c')
kernel_dependency = declare_dependency(
  include_directories: '.',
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

py.extension_module(
  'cpu', sources['cpu'], dependencies: kernel_dependency, install: true, subdir: 'sparsekit/_kernels',
)

# GCC unrolls short loops before it would vectorise them, and then leaves them scalar.
has_tiles = ['arrays', 'entrywise', 'flags', 'select', 'tiles', 'totals']
tile_flags = cc.get_id() == 'gcc' ? ['-fdisable-tree-cunrolli'] : []
# These loops take a cycle or two per item, so the loop's own branch counts.
has_scalar_loops = [
  'claims', 'entrywise', 'immediate', 'index', 'keys', 'move', 'merge', 'partition', 'select',
  'sorting', 'terms',
]

builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  builds += {'avx2': ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mbmi2', '-mlzcnt']}
endif
foreach build, flags : builds
  foreach name, source : sources
    if name != 'cpu'
      py.extension_module(
        name, source,
        c_args: flags + (name in has_tiles ? tile_flags : [])
          + (name in has_scalar_loops ? ['-funroll-loops'] : []),
        dependencies: kernel_dependency, build_subdir: build,
        install: true, subdir: 'sparsekit/_kernels' / build,
      )
    endif
  endforeach
endforeach
