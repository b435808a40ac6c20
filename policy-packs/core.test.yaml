format: 1
tests: []
