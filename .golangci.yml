version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gochecknoinits
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        adapters-know-no-temporal:
          files:
            - "**/internal/**"
            - "**/machine/**"
            - "!**/internal/embedded/**"
            - "!**/internal/control/**"
            - "!**/internal/doctor/temporalcheck/**"
            - "!**/internal/upgrade/**"
            - "!**/internal/chat/gateway/**"
            - "!$test"
          deny:
            - pkg: go.temporal.io
              desc: adapters and the vocabulary never import Temporal
        one-importer-of-the-server:
          files:
            - "!**/internal/embedded/**"
          deny:
            - pkg: go.temporal.io/server
              desc: only internal/embedded imports the Temporal server
    misspell:
      # These are the typing mistakes that Muster refuses, and its tests make.
      ignore-rules: [aproval, destory, nmae]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
