# The worker's image. See docs/guides/operations.md.
ARG NODE_IMAGE=docker.io/library/node:20.20.2-bookworm-slim

# conda-forge's helm is one static program, and the build that pawl's tests run.
FROM docker.io/mambaorg/micromamba:2.9.0 AS helm
RUN micromamba create --yes --quiet --prefix /tmp/helm --override-channels --channel conda-forge kubernetes-helm=4.2.0

FROM ${NODE_IMAGE} AS build
WORKDIR /opt/pawl
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts/build.js scripts/bundle-temporal.js scripts/
COPY src src
RUN npm run build:fast && npm prune --omit=dev --ignore-scripts --no-audit --no-fund
# Temporal's native module comes built for every platform.
RUN find node_modules/@temporalio/core-bridge/releases -mindepth 1 -maxdepth 1 ! -name "$(uname -m)-*-linux-gnu" -exec rm -r {} +

FROM ${NODE_IMAGE}
# Node brings its own authorities. helm and Temporal's worker read the system's, which the slim image lacks.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=helm /tmp/helm/bin/helm /usr/local/bin/helm
WORKDIR /opt/pawl
COPY LICENSE package.json ./
COPY --from=build /opt/pawl/node_modules node_modules
COPY --from=build /opt/pawl/dist dist
RUN ln -s /opt/pawl/dist/bin/pawl.js /usr/local/bin/pawl

# By number, so that Kubernetes can tell that it is not root. A worker writes only under /tmp, whoever it runs as.
USER 1000:1000
ENV HOME=/tmp NODE_ENV=production PAWL_LISTEN=:9090
EXPOSE 9090
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:9090/readyz').then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["pawl"]
CMD ["worker"]
