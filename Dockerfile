ARG NODE_VERSION=lts

FROM astral/uv:latest AS uv

FROM node:${NODE_VERSION}-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json bundle.js ./
RUN npm ci --ignore-scripts
COPY src ./src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:${NODE_VERSION}-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates git procps python3 ripgrep socat tini \
  && rm -rf /var/lib/apt/lists/*
COPY --from=uv /uv /uvx /usr/local/bin/
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules ./node_modules
COPY --from=build /app/dist ./dist
WORKDIR /
# A new volume takes this folder's mode, which lets the container run under any uid.
RUN mkdir -m 1777 data && chmod +x app/dist/cli/main.js && ln -s ../../../app/dist/cli/main.js usr/local/bin/patchbay
ENV HOME=/data PATCHBAY_HOME=/data PATCHBAY_HOST=0.0.0.0 PATCHBAY_PORT=7420 PATCHBAY_KEEP_LAUNCHERS=true
USER node
VOLUME /data
EXPOSE 7420
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PATCHBAY_PORT}/healthz`).then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["tini", "--", "patchbay"]
CMD ["serve"]
