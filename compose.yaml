# docs/operating.md explains the variables.
services:
  patchbay:
    build: .
    restart: unless-stopped
    user: "${PATCHBAY_USER:?set it to your uid and gid, as in 1000:1000}"
    ports:
      - "127.0.0.1:7420:7420"
    environment:
      PATCHBAY_HOST: 0.0.0.0
      PATCHBAY_CONFIG: /config/.mcp.json
      # As --poll: Docker Desktop's mounts may send no file events.
      PATCHBAY_POLL: "true"
    volumes:
      - home:/data
      - "${PATCHBAY_CONFIG_DIR:-~/.config/patchbay}:/config"
      # At the same path as on the host, so that a workspace's path means the same to an agent and to the daemon.
      - "${PATCHBAY_PROJECTS:?set it to the absolute path of the folder that holds your projects}:${PATCHBAY_PROJECTS}"
    extra_hosts:
      - "host.docker.internal:host-gateway"
    # Longer than the wait for calls in flight.
    stop_grace_period: 20s

volumes:
  home:
