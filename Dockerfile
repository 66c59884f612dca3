# docker build -t resize-agent:0.2.0 .
FROM rust:1.95 AS build
WORKDIR /src
COPY . .
RUN cp "$(packaging/build-static)/resize-agent" /resize-agent

FROM scratch
COPY --from=build /resize-agent /resize-agent
ENTRYPOINT ["/resize-agent"]
