import { EventStream } from "../http/event-stream.js";
import { findMount } from "../mounts/writes.js";
import { Json } from "../protocol/json/json.js";
import { Fault } from "../util/fault.js";
import { about, closed, listOf, name, number, text } from "../util/schema.js";
import { VERSION } from "../util/version.js";
import { ATTACH } from "./attach.js";
import { DIAGNOSIS } from "./diagnosis.js";
import { route, sessionId } from "./route.js";

const HEALTH = closed({ status: text, version: text }, "status");
const LOG = closed(
  { name: text, mountName: text, lines: listOf(text), cursor: about(number, "Pass it as `since` to get what follows") },
  "name",
  "mountName",
  "lines",
  "cursor",
);

export const WATCHING_ROUTES = [
  ATTACH,
  DIAGNOSIS,

  route(
    {
      method: "POST",
      url: "/api/stop",
      summary: "Stop the daemon, as SIGTERM does",
      input: closed({}),
      output: closed({ pid: number }, "pid"),
    },
    (_, { hub, reply }) => {
      reply.raw.once("close", () => hub.events.emit("stop"));
      return { pid: process.pid };
    },
  ),

  route(
    {
      method: "GET",
      url: "/api/logs",
      summary: "The end of each server's stderr, masked",
      input: closed({
        sessionId,
        server: about(name, "Only this server's"),
        since: about(number, "A cursor of that server"),
      }),
      output: closed({ servers: listOf(LOG) }, "servers"),
      errors: ["unknown_session", "unknown_server"],
    },
    (input, { hub }) => {
      const session = hub.session(input.sessionId);
      const mounts = input.server === undefined ? [...session.mounts.values()] : [findMount(session, input.server)];
      return {
        servers: mounts.map(({ entry, suffix, upstream: { tail } }) => ({
          name: entry.name,
          mountName: entry.name + suffix,
          ...tail.read(input.since),
        })),
      };
    },
  ),

  route(
    {
      method: "GET",
      url: "/api/events",
      summary: "An event stream of `mounts`, `session` and `call`",
      input: closed({}),
      output: "text/event-stream",
    },
    (_, { hub, reply, outbound }) => {
      const stream = new EventStream(reply.hijack().raw, outbound);
      for (const type of ["mounts", "session", "call"] as const) {
        const send = (event: object) => stream.send(Json.of({ type, ...event }).text, type);
        hub.events.on(type, send);
        reply.raw.once("close", () => hub.events.off(type, send));
      }
    },
  ),

  route(
    { method: "GET", url: "/healthz", summary: "The daemon answers", input: closed({}), output: HEALTH, open: true },
    () => ({ status: "ok", version: VERSION }),
  ),

  route(
    {
      method: "GET",
      url: "/readyz",
      summary: "The daemon takes requests",
      input: closed({}),
      output: HEALTH,
      errors: ["unavailable"],
      open: true,
    },
    (_, { hub }) => {
      if (hub.draining) throw new Fault("unavailable", "the daemon is shutting down");
      return { status: "ready" };
    },
  ),
];
