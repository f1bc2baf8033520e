sample_sources = files('generate.c', 'templates.c')
