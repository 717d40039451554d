# JAX on AMD GPUs. The base image must hold the ROCm release that the plugin was built for.
ARG BASE_IMAGE=rocm/dev-ubuntu-24.04:7.14.0-full

# The plugin links three libraries in this folder, which is not on its own search path.
FROM ${BASE_IMAGE} AS rocm
ENV LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+${LD_LIBRARY_PATH}:}/opt/rocm/lib/rocm_sysdeps/lib
# AMD's image gives the loader no path to ROCm, which a project's HIP extension needs. Unlike
# LD_LIBRARY_PATH, this comes after a library's own search path, and so hides no ROCm wheel.
RUN mkdir -p /etc/ld.so.conf.d && echo /opt/rocm/lib >/etc/ld.so.conf.d/oddout-rocm.conf && ldconfig

# The recipe may hold a mirror's credentials, so oddout deletes this stage by its label.
FROM rocm AS install
ARG STAGE
LABEL oddout.stage=${STAGE}
COPY . /recipe
# hadolint ignore=DL3008,DL3009
RUN python3 -m pip --version || python3 -c 'import ensurepip' \
    || (apt-get update && apt-get install -y --no-install-recommends python3-pip)
RUN sh /recipe/install-jax.sh /recipe /opt/oddout python3 \
    && cp /recipe/check-libraries.sh /opt/oddout/libexec/check.sh

FROM rocm
COPY --from=install /opt/oddout /opt/oddout
ENV PATH=/opt/oddout/bin:${PATH}
