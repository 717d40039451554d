# JAX on NVIDIA GPUs. The CUDA libraries come as wheels, and the engine adds the driver.
ARG BASE_IMAGE=python:3.13-slim

# The recipe may hold a mirror's credentials, so oddout deletes this stage by its label.
FROM ${BASE_IMAGE} AS install
ARG STAGE
LABEL oddout.stage=${STAGE}
COPY . /recipe
RUN sh /recipe/install-jax.sh /recipe /opt/oddout python3

FROM ${BASE_IMAGE}
COPY --from=install /opt/oddout /opt/oddout
ENV PATH=/opt/oddout/bin:${PATH} NVIDIA_DRIVER_CAPABILITIES=compute,utility
