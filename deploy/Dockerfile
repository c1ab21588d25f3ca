# The command, with the CPU backend and stages. In a clone:
#   docker build -f deploy/Dockerfile -t tokenstep .
FROM node:20-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake
RUN npm install --global npm@11
WORKDIR /source
COPY . .
RUN npm run pack
WORKDIR /opt/tokenstep
RUN npm install --omit=dev --no-audit --no-fund /source/build/packages/*.tgz

FROM node:20-bookworm-slim
COPY --from=build /opt/tokenstep/node_modules /opt/tokenstep/node_modules
ENV PATH=/opt/tokenstep/node_modules/.bin:$PATH HF_HOME=/models XDG_CACHE_HOME=/models/cache
RUN install -d -o node -g node /models
USER 1000
ENTRYPOINT ["tokenstep"]
