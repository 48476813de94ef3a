# From the project's root: docker build -f deploy/Dockerfile -t jobdeck:0.2.0 .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md mkdocs.yml ./
COPY requirements requirements
COPY client client
COPY portal portal
COPY quotas quotas
COPY jobs jobs
COPY templates templates
COPY static static
COPY docs docs
RUN python -m venv /opt/jobdeck && /opt/jobdeck/bin/pip install --no-cache-dir -c requirements/run.txt .

FROM python:3.13-slim
COPY --from=build /opt/jobdeck /opt/jobdeck
ENV PATH=/opt/jobdeck/bin:$PATH HOME=/tmp JOBDECK_DATA_DIR=/tmp/jobdeck JOBDECK_LOG_FORMAT=json
USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
# An empty host is every address, of IPv4 and of IPv6, whichever there are.
CMD ["uvicorn", "portal.asgi:application", "--host=", "--no-access-log"]
