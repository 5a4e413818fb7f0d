import { anyObject, closed } from "../util/schema.js";
import { CALL_ROUTES } from "./calls.js";
import { CONTROL_ROUTES } from "./control.js";
import { LOGIN_ROUTES } from "./login.js";
import { MOUNT_ROUTES } from "./mounts.js";
import { describe } from "./openapi.js";
import { route, type Served } from "./route.js";
import { SESSION_ROUTES } from "./sessions.js";
import { TRUST_ROUTES } from "./trust.js";
import { WATCHING_ROUTES } from "./watching.js";

export const ROUTES: Served[] = [
  ...MOUNT_ROUTES,
  ...SESSION_ROUTES,
  ...TRUST_ROUTES,
  ...LOGIN_ROUTES,
  ...CALL_ROUTES,
  ...CONTROL_ROUTES,
  ...WATCHING_ROUTES,
  route(
    { method: "GET", url: "/metrics", summary: "Prometheus metrics", input: closed({}), output: "text/plain" },
    async (_, { hub, reply }) => {
      const { registry } = await hub.metrics();
      return reply.type(registry.contentType).send(await registry.metrics());
    },
  ),
  route(
    { method: "GET", url: "/api/openapi.json", summary: "This document", input: closed({}), output: anyObject },
    () => describe(ROUTES),
  ),
];
