# The finish-reason command, for the demo and check services of docker-compose.yml.
FROM python:3.12.11-slim-bookworm
COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source && install -d -o 10001 -g 10001 /app
# The Collector's user, so that its audit file can be read.
USER 10001:10001
WORKDIR /app
ENTRYPOINT ["finish-reason"]
