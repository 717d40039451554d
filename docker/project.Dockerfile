# Adds a project's requirements to a platform's image, in a layer that holds only what they change.
ARG BASE_IMAGE=oddout-jax:latest

# The recipe may hold a mirror's credentials, so oddout deletes this stage by its label.
FROM ${BASE_IMAGE} AS install
ARG STAGE
LABEL oddout.stage=${STAGE}
COPY . /recipe
# The check comes last, since the project's wheels may replace the vendor's plugin.
RUN python -I /recipe/keep-changes.py /opt/oddout /changes sh /recipe/install.sh /recipe /opt/oddout \
    && if [ -f /opt/oddout/libexec/check.sh ]; then sh /opt/oddout/libexec/check.sh /opt/oddout; fi

FROM ${BASE_IMAGE}
COPY --from=install /changes /opt/oddout
RUN xargs -0 rm -rf </opt/oddout/removed && rm /opt/oddout/removed
