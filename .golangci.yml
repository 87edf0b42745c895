version: "2"

linters:
  default: standard
  enable:
    - containedctx
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - nilnil
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gosec:
      excludes: [G104] # errcheck does this, and knows which writers cannot fail.
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test: {begin: false}
      tb: {name: false}
  exclusions:
    rules:
      # Tests start programs, read files by computed names and use seeded random numbers.
      - path: (^test/|_test\.go$)
        linters: [gosec]
      # gosec's taint analysis (G7xx) reports different findings from run to run on the same code.
      - text: '^G7\d\d:'
        linters: [gosec]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
