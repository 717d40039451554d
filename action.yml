name: oddout
description: Run a JAX suite on one backend, or triage all backends and keep one issue for each cause.

inputs:
  step:
    description: "`run` on each backend's runner; `report` in one final job that needs them all."
    required: true
  backends:
    description: >-
      Names, separated by spaces. For `run`, the backends to run. For `report`, all that must have
      results: one without them is incomplete.
    required: true
  shard:
    description: For `run`, the part of the suite to run, as I/N.
    default: ""
  runner:
    description: For `run`, one of container, venv and host.
    default: container
  post-options:
    description: For `report`, more options for `oddout post`, such as `--status`.
    default: ""
  working-directory:
    description: The folder of the project's pyproject.toml.
    default: "."
  token:
    description: For `report`, a token that may write issues and pull requests.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Check the inputs and the event
      id: job
      shell: bash
      env:
        STEP: ${{ inputs.step }}
        BACKENDS: ${{ inputs.backends }}
        SHARD: ${{ inputs.shard }}
        PROJECT: ${{ inputs.working-directory }}
        SOURCE: >-
          ${{ github.event.pull_request && (github.event.pull_request.head.repo.full_name || 'gone') ||
          github.event.workflow_run.head_repository.full_name || github.repository }}
      run: |
        refuse() { echo "::error title=oddout::$1"; exit 2; }
        [[ $STEP == run || $STEP == report ]] || refuse "Set 'step' to run or report."
        [[ $SOURCE == "$GITHUB_REPOSITORY" ]] ||
          refuse "This code comes from a fork. Skip the job with an 'if'; see docs/workflow.md."
        read -rd '' -a names <<< "$BACKENDS" || true
        (( ${#names[@]} )) || refuse "Name at least one backend in 'backends'."
        {
          echo "backends=${names[*]}"
          echo "expect=${names[*]/#/--expect=}"
          echo "name=${names[*]}${SHARD:+ ${SHARD/\// of }}"
          echo "uv=$(sed -n 's/^uv==//p' "$GITHUB_ACTION_PATH/ci/oddout/run/workflow/constraints.txt")"
          # The cache action refuses "." inside a path.
          echo "history=$(realpath --relative-to=. "$PROJECT")/.oddout-history.json"
        } >> "$GITHUB_OUTPUT"
    - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      with:
        version: ${{ steps.job.outputs.uv }}
        enable-cache: false
    - name: Install oddout
      id: install
      shell: bash
      # Outside the project, so that its [tool.uv] does not apply.
      run: |
        cd "$RUNNER_TEMP"
        pins=$GITHUB_ACTION_PATH/ci/oddout/run/workflow/constraints.txt
        uv venv --clear --no-project --python ">=3.11" oddout
        uv pip install --python ./oddout -c "$pins" -b "$pins" "$GITHUB_ACTION_PATH"

    - name: Run the suite
      if: inputs.step == 'run'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BACKENDS: ${{ steps.job.outputs.backends }}
        SHARD: ${{ inputs.shard }}
        NAME: ${{ steps.job.outputs.name }}
        ODDOUT_RUNNER: ${{ inputs.runner }}
        # Other branches must not write the compiled programs that the main branch loads.
        ODDOUT_CACHE_SCOPE: >-
          ${{ github.event.pull_request.number || github.event.issue.number ||
          github.event.workflow_run.head_branch ||
          !(github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch) &&
          github.ref_name || '' }}
      # With exec, the signal of a cancelled job reaches oddout, and its exit code is the step's.
      run: |
        read -ra names <<< "$BACKENDS"
        exec "$RUNNER_TEMP/oddout/bin/oddout" run "${names[@]}" ${SHARD:+--shard "$SHARD"} \
          --no-reference ${RUNNER_DEBUG:+--verbose} \
          --out "$RUNNER_TEMP/oddout-jobs/$NAME/attempt-$GITHUB_RUN_ATTEMPT/suite"
    - name: Remove leftover containers
      if: >-
        always() && inputs.step == 'run' && inputs.runner == 'container' &&
        steps.install.outcome == 'success'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: |
        "$RUNNER_TEMP/oddout/bin/oddout" clean --containers
    - name: Upload the results
      if: always() && inputs.step == 'run' && steps.install.outcome == 'success'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: oddout-results-${{ steps.job.outputs.name }}-${{ github.run_attempt }}
        path: ${{ runner.temp }}/oddout-jobs

    - name: Download the results
      if: inputs.step == 'report'
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: oddout-results-*
        merge-multiple: true
        path: ${{ runner.temp }}/oddout-jobs
    - name: Restore the history
      if: inputs.step == 'report'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.job.outputs.history }}
        key: oddout-history-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: oddout-history-
    # The cache may have evicted it, and `workflow_run` events cannot write the cache at all.
    - name: Find the latest history
      id: history
      if: inputs.step == 'report'
      continue-on-error: true
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
      run: |
        "$RUNNER_TEMP/oddout/bin/oddout" ci find-history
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
        path: ${{ inputs.working-directory }}
    - name: Triage
      id: triage
      if: inputs.step == 'report'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BACKENDS: ${{ steps.job.outputs.backends }}
      run: |
        "$RUNNER_TEMP/oddout/bin/oddout" ci triage \
          "$RUNNER_TEMP/oddout-jobs" "$RUNNER_TEMP/oddout-report" "$BACKENDS"
    - name: Upload the report
      if: ${{ !cancelled() && steps.triage.outcome == 'success' }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: oddout-report-${{ github.run_attempt }}
        path: ${{ runner.temp }}/oddout-report/suite
    - name: Post
      if: ${{ !cancelled() && steps.triage.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        OPTIONS: ${{ steps.job.outputs.expect }} ${{ inputs.post-options }}
      run: |
        read -rd '' -a options <<< "$OPTIONS" || true
        "$RUNNER_TEMP/oddout/bin/oddout" post "$RUNNER_TEMP/oddout-report/suite" --check \
          --history .oddout-history.json --artifact "oddout-report-$GITHUB_RUN_ATTEMPT" \
          "${options[@]}"
    - name: Save the history
      if: >-
        !cancelled() && steps.triage.outcome == 'success' &&
        steps.history.outputs.is-default-branch == 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.job.outputs.history }}
        key: oddout-history-${{ github.run_id }}-${{ github.run_attempt }}
    # Not after a failed download, or a nearly empty history would become the latest.
    - name: Upload the history
      if: >-
        !cancelled() && steps.triage.outcome == 'success' &&
        steps.history.outputs.is-default-branch == 'true' &&
        steps.history.outcome == 'success' && steps.download.outcome != 'failure'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: oddout-history
        path: ${{ steps.job.outputs.history }}
        include-hidden-files: true
        overwrite: true
