example_append = executable('append', 'append.c', c_args: strict_args, dependencies: library)
