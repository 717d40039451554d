# A backend's image with the tools in tools.txt, for building source packages. No test runs in it.
ARG BASE_IMAGE=oddout-jax:latest

FROM ${BASE_IMAGE}
# hadolint ignore=DL3002
USER 0
COPY tools.txt /tmp/tools.txt
# hadolint ignore=DL3008,DL3009,SC2086
RUN headers=$(/opt/oddout/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))') \
    && missing= \
    && if grep -q compiler /tmp/tools.txt; then \
        command -v c++ || missing="pkg-config build-essential"; \
        [ -f "$headers/Python.h" ] || missing="$missing pkg-config python3-dev"; \
    fi \
    && if grep -q git /tmp/tools.txt; then command -v git || missing="$missing git"; fi \
    && if [ -n "$missing" ] && command -v apt-get; then \
        apt-get update && apt-get install -y --no-install-recommends $missing; \
    fi
