# Written by `oddout workflow` from [tool.oddout] in pyproject.toml: edit that, and run it again.
# The checksum of the rest, by which it notices an edit made here: 251ff06bf2d9
name: oddout

on:
  schedule:
    - cron: "23 2 * * *"
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  merge_group:
  workflow_dispatch:
    inputs:
      backend:
        description: Only these backends, separated by spaces
      cause:
        description: Only the tests of this cause, by the id in its issue
      k:
        description: Only the tests that this expression selects, as for pytest's -k
      commit:
        description: The full hash of a pull request's newest commit, which you have reviewed

permissions: {}

# A push to a pull request cancels its earlier run. Other runs do not wait for each other.
concurrency:
  group: oddout-${{ github.event_name == 'pull_request' && github.ref || github.run_id }}
  cancel-in-progress: true

env:
  ODDOUT_REQUIREMENT: "."
  ODDOUT_PINS: |
    aiohappyeyeballs==2.7.1
    aiohttp==3.14.5
    aiohttp-retry==2.9.1
    aiosignal==1.4.0
    annotated-types==0.9.0
    attrs==26.2.0
    bcrypt==5.1.0
    certifi==2026.10.19.post1
    cffi==2.1.1 ; platform_python_implementation != 'PyPy'
    charset-normalizer==3.5.3
    click==8.5.1
    colorama==0.4.6 ; sys_platform == 'win32'
    cryptography==51.0.1
    dependency-groups==1.3.2
    docker==7.2.0
    durationpy==0.12
    execnet==2.1.2
    filelock==4.7.0
    frozenlist==1.8.0
    hatchling==1.33.0
    idna==3.22
    iniconfig==2.3.1
    invoke==3.0.4
    jinja2==3.1.6
    junitparser==5.0.3
    kubernetes==37.0.3
    lxml==6.2.1
    markdown-it-py==4.4.0
    markupsafe==3.0.4
    mdurl==0.1.2
    msgspec==0.23.0
    multidict==7.3.0
    oauthlib==4.0.1
    packaging==26.4
    paramiko==5.1.0
    pathspec==1.1.1
    platformdirs==4.16.0
    pluggy==1.7.0
    propcache==0.5.4
    pycparser==3.13 ; implementation_name != 'PyPy' and platform_python_implementation != 'PyPy'
    pydantic==2.14.4
    pydantic-core==2.50.5
    pygments==2.21.1
    pynacl==1.6.2
    pytest==9.2.0
    pytest-xdist==3.9.0
    python-dateutil==4.0.0
    pywin32==312 ; sys_platform == 'win32'
    pyyaml==6.0.5
    requests==2.34.2
    requests-oauthlib==2.0.0
    rich==15.0.0
    tomlkit==0.15.3
    trove-classifiers==2026.9.21.13
    typing-extensions==4.16.0
    typing-inspection==0.4.5
    tzdata==2026.6
    urllib3==2.8.1
    uv==0.14.0
    websocket-client==1.9.2
    yarl==1.25.1

defaults:
  run:
    shell: bash
    working-directory: "."

jobs:
  plan:
    name: Plan the run
    # Only code from people who may push, or a commit that one of them names, reaches the runners.
    if: >-
      github.event_name != 'pull_request' ||
      (github.event.pull_request.head.repo.full_name == github.repository &&
      github.event.pull_request.user.login != 'dependabot[bot]')
    runs-on: ["ubuntu-24.04"]
    timeout-minutes: 15
    permissions:
      contents: read
      issues: read # a cause's tests
      pull-requests: read # a reviewed commit's pull request
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      backends: ${{ steps.plan.outputs.backends }}
      purpose: ${{ steps.plan.outputs.purpose }}
      commit: ${{ steps.plan.outputs.commit }}
      cache-scope: ${{ steps.plan.outputs.cache-scope }}
      may-wait: ${{ steps.plan.outputs.may-wait }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install uv
        uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: "0.14.0"
          enable-cache: false
      - name: Install oddout
        # Outside the project, so that its [tool.uv] does not apply.
        run: |
          requirement=${ODDOUT_REQUIREMENT/#./"$PWD/."}
          cd "$RUNNER_TEMP"
          echo "$ODDOUT_PINS" > oddout-pins.txt
          uv venv --clear --no-project --python ">=3.11" oddout
          uv pip install --python ./oddout -c oddout-pins.txt -b oddout-pins.txt "$requirement"
          echo "$RUNNER_TEMP/oddout/bin" >> "$GITHUB_PATH"
      - name: Plan
        id: plan
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: oddout ci plan

  test:
    name: ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.commit == ''
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    permissions:
      contents: read
    env:
      ODDOUT_JOB: ${{ toJSON(matrix) }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install uv
        uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: "0.14.0"
          enable-cache: false
      - name: Install oddout
        # Outside the project, so that its [tool.uv] does not apply.
        run: |
          requirement=${ODDOUT_REQUIREMENT/#./"$PWD/."}
          cd "$RUNNER_TEMP"
          echo "$ODDOUT_PINS" > oddout-pins.txt
          uv venv --clear --no-project --python ">=3.11" oddout
          uv pip install --python ./oddout -c oddout-pins.txt -b oddout-pins.txt "$requirement"
          echo "$RUNNER_TEMP/oddout/bin" >> "$GITHUB_PATH"
      - name: Name the caches
        id: caches
        if: runner.environment == 'github-hosted'
        continue-on-error: true
        run: oddout ci cache-names
      - name: Restore the environment
        id: environment
        if: steps.caches.outcome == 'success'
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/oddout-cache/environment
          key: ${{ steps.caches.outputs.environment }}
          restore-keys: ${{ steps.caches.outputs.environment }}
      - name: Restore the compiled programs
        id: compiled
        if: steps.caches.outcome == 'success'
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/oddout-cache/compiled
          key: ${{ steps.caches.outputs.compiled }}
          restore-keys: ${{ steps.caches.outputs.compiled }}
      - name: Load the caches
        if: steps.caches.outcome == 'success'
        continue-on-error: true
        run: oddout ci load-caches "$RUNNER_TEMP/oddout-cache"
      - name: Run
        id: run
        env:
          # Other branches must not write the compiled programs that the default branch loads.
          ODDOUT_CACHE_SCOPE: ${{ needs.plan.outputs.cache-scope }}
        # With exec, the signal of a cancelled job reaches oddout.
        run: exec oddout ci test "$RUNNER_TEMP/oddout-jobs"
      - name: Remove leftover containers
        if: always() && steps.run.outcome != 'skipped'
        run: oddout clean --containers
      - name: Upload the results
        if: always() && steps.run.outcome != 'skipped'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: oddout-results-${{ matrix.name }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/oddout-jobs
      # Only the default branch's own code writes what it, and every other branch, will load.
      - name: Pack the caches
        id: pack
        if: >-
          !cancelled() && steps.caches.outcome == 'success' && steps.run.outcome != 'skipped' &&
          needs.plan.outputs.cache-scope == '' && matrix.kind == 'suite'
        continue-on-error: true
        env:
          RESTORED: ${{ steps.environment.outputs.cache-matched-key }}
        run: |
          oddout ci pack-caches "$RUNNER_TEMP/oddout-jobs" "$RUNNER_TEMP/oddout-cache" \
            --restored "$RESTORED"
      - name: Save the environment
        if: ${{ !cancelled() && steps.pack.outputs.environment }}
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/oddout-cache/environment
          key: ${{ steps.pack.outputs.environment }}
      - name: Save the compiled programs
        if: ${{ !cancelled() && steps.pack.outputs.compiled }}
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/oddout-cache/compiled
          key: ${{ steps.pack.outputs.compiled }}

  # The same for a fork's commit, which runs in the default branch's scope of the Actions cache.
  test-reviewed:
    name: ${{ matrix.name }} (reviewed commit)
    needs: plan
    if: needs.plan.outputs.commit
    cache-mode: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    permissions:
      contents: read
    env:
      ODDOUT_JOB: ${{ toJSON(matrix) }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install uv
        uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: "0.14.0"
          enable-cache: false
      - name: Install oddout
        # Outside the project, so that its [tool.uv] does not apply.
        run: |
          requirement=${ODDOUT_REQUIREMENT/#./"$PWD/."}
          cd "$RUNNER_TEMP"
          echo "$ODDOUT_PINS" > oddout-pins.txt
          uv venv --clear --no-project --python ">=3.11" oddout
          uv pip install --python ./oddout -c oddout-pins.txt -b oddout-pins.txt "$requirement"
          echo "$RUNNER_TEMP/oddout/bin" >> "$GITHUB_PATH"
      - name: Check out the reviewed commit
        if: needs.plan.outputs.commit
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ needs.plan.outputs.commit }}
      - name: Name the caches
        id: caches
        if: runner.environment == 'github-hosted'
        continue-on-error: true
        run: oddout ci cache-names
      - name: Restore the environment
        id: environment
        if: steps.caches.outcome == 'success'
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/oddout-cache/environment
          key: ${{ steps.caches.outputs.environment }}
          restore-keys: ${{ steps.caches.outputs.environment }}
      - name: Restore the compiled programs
        id: compiled
        if: steps.caches.outcome == 'success'
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/oddout-cache/compiled
          key: ${{ steps.caches.outputs.compiled }}
          restore-keys: ${{ steps.caches.outputs.compiled }}
      - name: Load the caches
        if: steps.caches.outcome == 'success'
        continue-on-error: true
        run: oddout ci load-caches "$RUNNER_TEMP/oddout-cache"
      - name: Run
        id: run
        env:
          # Other branches must not write the compiled programs that the default branch loads.
          ODDOUT_CACHE_SCOPE: ${{ needs.plan.outputs.cache-scope }}
        # With exec, the signal of a cancelled job reaches oddout.
        run: exec oddout ci test "$RUNNER_TEMP/oddout-jobs"
      - name: Remove leftover containers
        if: always() && steps.run.outcome != 'skipped'
        run: oddout clean --containers
      - name: Upload the results
        if: always() && steps.run.outcome != 'skipped'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: oddout-results-${{ matrix.name }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/oddout-jobs

  deadline:
    name: Watch the deadline
    needs: plan
    # Without always(), so that a new push, which cancels this run, does not wait for this job.
    if: needs.plan.outputs.may-wait == 'true'
    runs-on: ["ubuntu-24.04"]
    timeout-minutes: 360
    permissions:
      contents: read
      actions: write # GitHub can only cancel a queued job by cancelling its run
    outputs:
      missed: ${{ steps.wait.outputs.missed }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install uv
        uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: "0.14.0"
          enable-cache: false
      - name: Install oddout
        # Outside the project, so that its [tool.uv] does not apply.
        run: |
          requirement=${ODDOUT_REQUIREMENT/#./"$PWD/."}
          cd "$RUNNER_TEMP"
          echo "$ODDOUT_PINS" > oddout-pins.txt
          uv venv --clear --no-project --python ">=3.11" oddout
          uv pip install --python ./oddout -c oddout-pins.txt -b oddout-pins.txt "$requirement"
          echo "$RUNNER_TEMP/oddout/bin" >> "$GITHUB_PATH"
      - name: Watch the test jobs
        id: wait
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: oddout ci wait

  report:
    name: Triage and post
    needs: [plan, test, test-reviewed, deadline]
    if: needs.plan.result == 'success' && (!cancelled() || needs.deadline.outputs.missed == 'true')
    runs-on: ["ubuntu-24.04"]
    timeout-minutes: 90
    # One at a time for each branch, so that two never open the same issue. With `queue: max`, a
    # new job does not cancel a waiting one. A merge queue's runs do not wait for each other.
    concurrency:
      group: >-
        oddout-post-${{ github.event_name == 'merge_group' && github.run_id || needs.plan.outputs.cache-scope }}
      queue: max
    permissions:
      contents: read
      actions: read # the history that an earlier run uploaded
      issues: write # one issue for each cause
      pull-requests: write # one comment on a pull request
      statuses: write # the check that a branch rule can require
    env:
      ODDOUT_PURPOSE: ${{ needs.plan.outputs.purpose }}
      BACKENDS: ${{ needs.plan.outputs.backends }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install uv
        uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: "0.14.0"
          enable-cache: false
      - name: Install oddout
        # Outside the project, so that its [tool.uv] does not apply.
        run: |
          requirement=${ODDOUT_REQUIREMENT/#./"$PWD/."}
          cd "$RUNNER_TEMP"
          echo "$ODDOUT_PINS" > oddout-pins.txt
          uv venv --clear --no-project --python ">=3.11" oddout
          uv pip install --python ./oddout -c oddout-pins.txt -b oddout-pins.txt "$requirement"
          echo "$RUNNER_TEMP/oddout/bin" >> "$GITHUB_PATH"
      - name: Check out the reviewed commit
        if: needs.plan.outputs.commit
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ needs.plan.outputs.commit }}
      - name: Download the results
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: oddout-results-*
          merge-multiple: true
          path: ${{ runner.temp }}/oddout-jobs
      # GitHub lets other branches read the default branch's cache, but never write it.
      - name: Restore the history
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ".oddout-history.json"
          key: oddout-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: oddout-history-
      # The cache may have evicted it, or hold an older one. An artifact lasts for its retention period.
      - name: Find the latest history
        id: history
        continue-on-error: true
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: oddout ci find-history
      - name: Download the latest history
        id: download
        if: steps.history.outputs.artifact-id
        continue-on-error: true
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ steps.history.outputs.artifact-id }}
          run-id: ${{ steps.history.outputs.run-id }}
          github-token: ${{ github.token }}
          merge-multiple: true
          path: "."
      - name: Triage
        id: triage
        run: oddout ci triage "$RUNNER_TEMP/oddout-jobs" "$RUNNER_TEMP/oddout-report" "$BACKENDS"
      - name: Upload the report
        if: ${{ !cancelled() && steps.triage.outputs.suite }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: oddout-report-${{ github.run_attempt }}
          path: ${{ runner.temp }}/oddout-report/suite
      - name: Upload the report on generated programs
        if: ${{ !cancelled() && steps.triage.outputs.fuzz }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: oddout-fuzz-${{ github.run_attempt }}
          path: ${{ runner.temp }}/oddout-report/fuzz
      - name: Post
        if: ${{ !cancelled() && steps.triage.outputs.suite }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          read -ra names <<< "$BACKENDS"
          oddout post "$RUNNER_TEMP/oddout-report/suite" "${names[@]/#/--expect=}" --check --status \
            --history .oddout-history.json --artifact "oddout-report-$GITHUB_RUN_ATTEMPT"
      - name: Post on generated programs
        if: ${{ !cancelled() && steps.triage.outputs.fuzz }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          oddout post "$RUNNER_TEMP/oddout-report/fuzz" --fuzz --check \
            --history .oddout-history.json --artifact "oddout-fuzz-$GITHUB_RUN_ATTEMPT"
      - name: Save the history
        if: >-
          !cancelled() && steps.triage.outcome == 'success' && needs.plan.outputs.cache-scope == ''
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ".oddout-history.json"
          key: oddout-history-${{ github.run_id }}-${{ github.run_attempt }}
      # Not after a failed download, or a nearly empty history would become the latest.
      - name: Upload the history
        if: >-
          !cancelled() && steps.triage.outcome == 'success' && needs.plan.outputs.cache-scope == '' &&
          steps.history.outcome == 'success' && steps.download.outcome != 'failure'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: oddout-history
          path: ".oddout-history.json"
          include-hidden-files: true
          overwrite: true
