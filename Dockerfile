# docker build --target cpu -t handwire .      or      --target cuda
# docs/deploy.md shows how to run it.

FROM python:3.14-slim-trixie AS cpu
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libusb-1.0-0 \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=target=/source sh /source/deploy/install.sh /source /opt/handwire realsense
RUN useradd --uid 1000 --create-home --groups video handwire \
    && install -d -o handwire -m 700 /run/handwire
ENV PATH=/opt/handwire/bin:$PATH XDG_RUNTIME_DIR=/run NUMBA_CACHE_DIR=/home/handwire/numba
USER 1000
HEALTHCHECK --interval=30s --start-period=90s CMD ["handwire", "status"]
# The exec form: SIGTERM reaches the service, which then stops cleanly.
ENTRYPOINT ["handwire"]
CMD ["serve", "--config", "/etc/handwire/settings.toml"]

# The devel image, since PyCUDA is built here and compiles its kernels with nvcc when it runs.
FROM nvidia/cuda:13.3.1-devel-ubuntu26.04 AS cuda
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libusb-1.0-0 python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=target=/source sh /source/deploy/install.sh /source /opt/handwire cuda,realsense
# Ubuntu's image has a user 1000 already.
RUN usermod --login handwire --home /home/handwire --move-home --groups video ubuntu \
    && install -d -o handwire -m 700 /run/handwire
ENV PATH=/opt/handwire/bin:$PATH XDG_RUNTIME_DIR=/run NUMBA_CACHE_DIR=/home/handwire/numba
USER 1000
HEALTHCHECK --interval=30s --start-period=90s CMD ["handwire", "status"]
ENTRYPOINT ["handwire"]
CMD ["serve", "--config", "/etc/handwire/settings.toml"]
