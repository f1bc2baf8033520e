program_sources += files('agent.c', 'courier.c', 'job.c', 'round.c')
