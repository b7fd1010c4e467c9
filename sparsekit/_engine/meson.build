# The path from a public call to its kernel. It has no loops to vectorise, so it is built once.
like_python = [
  'wraparound=True', 'boundscheck=True', 'cdivision=False', 'annotation_typing=False', 'binding=True',
]
foreach path : [
  '_core/arguments.py',
  '_engine/groups.pyx', '_engine/indexes.pyx', '_engine/layout.pyx', '_engine/moving.pyx',
  '_engine/plan.pyx', '_engine/reducing.pyx', '_engine/scattering.pyx',
  '_tensor/pattern.pyx',
  '_segment/dense.pyx', '_segment/ids.pyx', '_segment/pairs.pyx',
  '_segment/gathered.py', '_segment/reductions.py',
  '_accumulate/dense.pyx', '_scatter/arguments.pyx',
]
  c_file = fs.replace_suffix(path, '').underscorify() + '.c'
  source = custom_target(
    input: '..' / path, output: c_file, depfile: c_file + '.dep',
    command: translate + ['-X', ','.join(like_python)],
  )
  py.extension_module(
    fs.stem(path), source, c_args: ['-O2', '-UCYTHON_INLINE'], dependencies: kernel_dependency,
    build_subdir: fs.parent(path), install: true, subdir: 'sparsekit' / fs.parent(path),
  )
endforeach
