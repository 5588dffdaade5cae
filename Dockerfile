FROM python:3.12-slim

WORKDIR /source
COPY requirements.lock pyproject.toml README.md ./
COPY service service
COPY api api
COPY migrations migrations
RUN pip install --no-cache-dir --constraint requirements.lock . \
    && useradd --uid 10001 --create-home fanobound \
    && install --directory --owner fanobound --mode 700 /data

USER 10001
WORKDIR /data
# Compiled code is kept with the data, so that only the first start pays for it.
ENV FANOBOUND_DATA_DIR=/data NUMBA_CACHE_DIR=/data/compiled
VOLUME /data
EXPOSE 8000
# A server or a worker touches its scratch folder at every heartbeat that the database accepts.
HEALTHCHECK CMD find /data/scratch -mindepth 1 -maxdepth 1 -mmin -1 | grep -q .
ENTRYPOINT ["fanobound"]
CMD ["serve", "--host", "0.0.0.0"]
