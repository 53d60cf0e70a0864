FROM python:3.11-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY examples /source/examples
COPY src /source/src
RUN python -m venv /opt/statebound && /opt/statebound/bin/pip install --no-cache-dir "/source[all]"

FROM python:3.11-slim
COPY --from=build /opt/statebound /opt/statebound
ENV PATH=/opt/statebound/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home statebound && install -d -o statebound /data
USER 10001
# Mount your machines and their tools at /machines, or copy them there in an image built on this one.
WORKDIR /data
ENTRYPOINT ["statebound"]
CMD ["--help"]
