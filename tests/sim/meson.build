sim = executable('sim', 'main.c',
  run_command(list_sources, '.', '*.c', check: true).stdout().split(),
  dependencies: [parts['workload'], parts['volume']])

# In two halves, so that both cores have work.
foreach first : ['1', '5001']
  test('sim_from_' + first, sim, args: ['--first', first, '--count', '5000'],
    env: test_environment, suite: 'sim', timeout: 600, priority: 1)
endforeach
