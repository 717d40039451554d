name: Weekly

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: weekly

jobs:
  weekly:
    name: nox -s ${{ matrix.session }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - session: newest # JAX, pytest and pytest-xdist, past the locks
            arguments: --all
          - session: slow
          - session: faults
          - session: kubernetes
    permissions:
      contents: read
    env:
      SESSION: ${{ matrix.session }}
      ARGUMENTS: ${{ matrix.arguments }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - name: Free disk space for the GPU images, and install sshd
        if: matrix.session == 'slow'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
          sudo apt-get update -qq
          sudo apt-get install -y -qq openssh-server
      - name: Install the cluster's programs
        if: matrix.session == 'kubernetes'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq containernetworking-plugins docker-registry slirp4netns
          "$CONDA/bin/conda" create -q -y -p "$RUNNER_TEMP/k8s" --override-channels -c conda-forge \
            etcd kubernetes-{server,node,client}=1.34
      - name: Run the session
        run: |
          uv python install --no-bin 3.13
          PYTHON="$(uv python find --managed-python --system 3.13)"
          export PYTHON PATH="$PATH:$RUNNER_TEMP/k8s/bin"
          bash .ci/run "$SESSION" ${ARGUMENTS:+-- "$ARGUMENTS"}
