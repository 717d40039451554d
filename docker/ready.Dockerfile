# Adds pytest and the project's dependencies to an image, and keeps the JAX that it has.
ARG BASE_IMAGE=python:3.13-slim

# The recipe may hold a mirror's credentials, so oddout deletes this stage by its label.
FROM ${BASE_IMAGE} AS install
ARG STAGE
LABEL oddout.stage=${STAGE}
COPY . /recipe
# hadolint ignore=DL3002
USER 0
RUN sh /recipe/install.sh /recipe /opt/oddout python3

FROM ${BASE_IMAGE}
COPY --from=install /opt/oddout /opt/oddout
ENV PATH=/opt/oddout/bin:${PATH}
