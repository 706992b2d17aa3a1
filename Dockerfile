# docker build -t modelyard .                         every service
# docker build -t modelyard-codex --target codex .    the same, with the Codex CLI

FROM python:3.15-slim-trixie AS base


FROM base AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/modelyard
WORKDIR /src
# The dependencies come first, so that a change to the code reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project
COPY README.md LICENSE ./
COPY shared shared
COPY services services
RUN uv sync --locked --no-dev --no-editable


FROM node:26-trixie-slim AS npm
ARG CODEX_VERSION=0.182.0
RUN npm install --global --prefix /opt/codex "@openai/codex@${CODEX_VERSION}"


FROM base AS runtime
# libatomic1 is for the Node.js that the codex stage copies in.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git libatomic1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home modelyard
COPY --from=build /opt/modelyard /opt/modelyard
ENV PATH=/opt/modelyard/bin:/opt/codex/bin:$PATH
ENV HOME=/home/modelyard
ENV MODELYARD_HOME=/home/modelyard/data
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/modelyard
EXPOSE 8787
# tini reaps the processes that git and the agent CLIs leave behind.
ENTRYPOINT ["tini", "--", "modelyard"]
CMD ["serve", "--host", "0.0.0.0"]


FROM runtime AS codex
COPY --from=npm /usr/local/bin/node /usr/local/bin/node
COPY --from=npm /opt/codex /opt/codex


# The last stage is the default one.
FROM runtime
