# actionlint 1.7.12 predates these two keys of GitHub's workflow syntax.
paths:
  .github/workflows/oddout.yml:
    ignore:
      - 'unexpected key "cache-mode" for "job" section'
      - 'unexpected key "queue" for "concurrency" section'
